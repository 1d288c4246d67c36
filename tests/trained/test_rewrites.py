"""Every fast rewrite against its plain formula, in output and gradient."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional

from stresscast_forecasters.trained import layers
from stresscast_forecasters.trained.attention import Attention
from stresscast_forecasters.trained.configs import AutoformerConfig, TimeMixerConfig, TimesNetConfig, TransformerConfig
from stresscast_forecasters.trained.devices import seeded
from stresscast_forecasters.trained.networks import autoformer, koopa, segrnn, timekan, timemixer, timesnet, tsmixer
from tests.trained.tiny import CPU, network, noise


@pytest.fixture(autouse=True)
def _seeded_doubles(double_precision):
    with seeded(1, CPU):
        yield


def variable(*shape, seed=0):
    return noise(*shape, seed=seed).requires_grad_()


def assert_same(fast, plain, *inputs, tolerance=1e-9):
    """Equal values, and equal gradients for the given tensors and the parameters of the given modules."""
    torch.testing.assert_close(fast, plain, rtol=tolerance, atol=tolerance)
    leaves = [leaf for one in inputs for leaf in (one.parameters() if isinstance(one, nn.Module) else [one])]
    direction = noise(*fast.shape, seed=9)
    ours, theirs = (
        torch.autograd.grad(output, leaves, direction, retain_graph=True, materialize_grads=True)
        for output in (fast, plain)
    )
    assert any(gradient.abs().max() > 1e-3 for gradient in theirs)
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance)


def pooled_average(series, window):
    return functional.avg_pool1d(functional.pad(series, (window // 2, window // 2), "replicate"), window, 1)


@pytest.mark.parametrize("length", [5, 40, 2 * layers.BandProduct.ROWS + 7])
def test_moving_averages(length):
    series = variable(2, 3, length)
    plain, matrix = pooled_average(series, 25), layers.MovingAverage(length, 25)
    for fast in (layers.moving_average(series, 25), matrix(series), matrix.down_rows(series.mT).mT):
        assert_same(fast, plain, series)


@pytest.mark.parametrize(("inputs", "outputs", "length"), [(2, 5, 9), (5, 2, 9), (6, 1, 1)])
def test_circular_convolution(inputs, outputs, length):
    layer, values = layers.CircularConvolution(inputs, outputs), variable(3, length, inputs)
    plain = functional.conv1d(functional.pad(values.mT, (1, 1), "circular"), layer.weight).mT
    assert_same(layer(values), plain, layer, values)


def test_perceptron_across_rows():
    layer, values = layers.Perceptron(4, 6, 3), variable(2, 4, 7)
    assert_same(layer.across_rows(values), layer(values.mT).mT, layer, values)


def test_head_that_projects_first():
    projection, extension, hidden = layers.Linear(4, 2), layers.Linear(9, 5), variable(3, 4, 9)
    fast = layers.project_then_extend(projection, extension, hidden)
    assert_same(fast, projection(extension(hidden).mT).mT, projection, extension, hidden)


@pytest.mark.parametrize("rate", [0.05, 0.5])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(rate):
    mask = layers.Dropout(rate)(torch.ones(50_001, 4))
    assert mask.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-4)
    torch.testing.assert_close((mask == 0).double().mean(0), torch.full((4,), rate), atol=0.01, rtol=0)
    torch.testing.assert_close(torch.corrcoef(mask.T), torch.eye(4), atol=0.02, rtol=0)


def test_dlinear_is_two_maps():
    model, contexts = network("dlinear", channels=2), variable(3, 32, 2)
    nn.init.normal_(model.maps.weight)
    trend = pooled_average(contexts.mT, 25)
    seasonal_map, trend_map = model.maps.weight.chunk(2, 1)
    plain = functional.linear(contexts.mT - trend, seasonal_map, model.biases[0])
    assert_same(model(contexts), (plain + functional.linear(trend, trend_map, model.biases[1])).mT, model, contexts)


@pytest.mark.parametrize("name", ["dlinear", "san-dlinear"])
def test_closed_form_gradients(name):
    model, windows = network(name, channels=2), noise(5, 40, 2)
    batch = model.features(windows[:, :32], None), model.prepare_targets(windows)
    trained = list(getattr(model, "backbone", model).parameters())
    torch.testing.assert_close(model.gradients(*batch), torch.autograd.grad(model.loss(*batch), trained))


def test_paifilter_filters_after_the_affine_map():
    model, contexts = network("paifilter", channels=2), variable(3, 32, 2)
    for parameter in model.affine.parameters():
        nn.init.uniform_(parameter, 0.5, 2)
    standard, mean, deviation = layers.standardise(contexts.mT)
    series = model.affine(standard)
    filtered = sum(model.kernel[lag] * series.roll(lag, -1) for lag in range(32)) / math.sqrt(32)
    assert_same(model(contexts), (model.affine.invert(model.head(filtered)) * deviation + mean).mT, model, contexts)


def test_texfilter_on_one_channel():
    model, tokens = network("texfilter"), variable(3, 1, 8)
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    assert_same(model.filter_one_channel(tokens), model.filter_channels(tokens), model, tokens)


def test_tsmixer_lookup_with_flat_units():
    perceptron, values = layers.Perceptron(1, 12, 1, torch.relu), variable(4, 1, 30)
    with torch.no_grad():
        perceptron.first.weight[:5, 0] = torch.tensor([0.0, 0.0, -0.0, -0.0, 0.0])
        perceptron.first.bias[:5] = torch.tensor([1.0, -1.0, 1.0, -1.0, 0.0])
    assert_same(tsmixer.piecewise_linear(perceptron, values), perceptron(values.mT).mT, perceptron, values)


def test_segrnn_is_a_gru():
    lookback = 2 * segrnn.SEGMENTS_AT_ONCE + 6
    model, contexts = network("segrnn", lookback, channels=2, dropout=0), variable(3, lookback, 2)
    cell = nn.GRUCell(8, 8)
    weights = {
        f"{kind}_{side}": getattr(layer, kind)
        for kind in ("weight", "bias")
        for side, layer in (("ih", model.from_input), ("hh", model.from_state))
    }
    last, forecasts = contexts[:, -1:], []
    for channel, series in enumerate((contexts - last).unbind(-1)):
        state = torch.zeros(3, 8)
        for segment in series.split(2, 1):
            state = torch.func.functional_call(cell, weights, (model.embedding(segment).relu(), state))
        codes = [torch.cat([position, model.channels[channel]]).expand(3, -1) for position in model.positions]
        decoded = [torch.func.functional_call(cell, weights, (code, state)) for code in codes]
        forecasts.append(torch.cat([model.head(one) for one in decoded], 1))
    assert_same(model(contexts), torch.stack(forecasts, -1) + last, model, contexts)


def least_squares_successors(snapshots):
    return snapshots @ torch.linalg.pinv(snapshots[:, :-1], rtol=1e-10) @ snapshots[:, 1:]


@pytest.mark.parametrize("count", [3, 30])
def test_koopa_operator(count):
    snapshots = variable(2, count, 8)
    assert_same(koopa.advance(snapshots), least_squares_successors(snapshots), snapshots, tolerance=1e-7)


def test_koopa_operator_on_repeated_snapshots():
    snapshots = noise(2, 1, 8).repeat(1, 4, 1)
    torch.testing.assert_close(koopa.advance(snapshots), least_squares_successors(snapshots))
    assert not koopa.advance(torch.zeros(2, 4, 8)).any()


def test_koopa_regresses_on_the_hidden_layer():
    model, segments = network("koopa", feedforward=4, dropout=0), variable(2, 30, 8)
    embedded = model.varying_encoder(segments)
    plain = torch.cat([embedded[:, :1], least_squares_successors(embedded)], 1)
    assert_same(model.evolve(segments), plain, model.varying_encoder, segments, tolerance=1e-6)


@pytest.mark.parametrize("order", [0, 1, 2, 4])
def test_chebyshev_recurrence(order):
    learner, band = timekan.BandLearner(4, order), variable(2, 4, 9)
    polynomials = torch.stack([torch.cos(k * band.tanh().tanh().acos()) for k in range(order + 1)])
    plain = torch.einsum("koi,kbit->bot", learner.coefficients, polynomials)
    assert_same(learner(band), plain + functional.conv1d(band, learner.taps, padding=1, groups=4), learner, band)


def test_upsampling_matrix():
    series = variable(2, 3, 8)
    plain = torch.fft.irfft(functional.pad(torch.fft.rfft(series), (0, 4))) / 2
    assert_same(timekan.Upsampling(8)(series), plain, series)


@pytest.mark.parametrize("cross_channel", [False, True])
@pytest.mark.parametrize("lengths", [[12], [12, 6], [12, 6, 3]])
def test_timemixer_block(lengths, cross_channel):
    config = TimeMixerConfig(width=4, feedforward=5, moving_average=5, cross_channel=cross_channel)
    block, scales = timemixer.MixingBlock(lengths, config), [variable(2, 4, length) for length in lengths]
    trends = [pooled_average(scale, 5) for scale in scales]
    seasons = [scale - trend for scale, trend in zip(scales, trends, strict=True)]
    if cross_channel:
        seasons, trends = ([block.features(part.mT).mT for part in parts] for parts in (seasons, trends))
    for coarse in range(1, len(lengths)):
        seasons[coarse] = seasons[coarse] + block.downward[coarse - 1](seasons[coarse - 1])
        trends[-coarse - 1] = trends[-coarse - 1] + block.upward[-coarse](trends[-coarse])
    mixed = torch.cat(seasons, -1) + torch.cat(trends, -1)
    plain = mixed if cross_channel else torch.cat(scales, -1) + block.features(mixed.mT).mT
    assert_same(torch.cat(block(scales), -1), plain, block, *scales)


@pytest.mark.parametrize("training", [True, False])
def test_timesnet_block(training):
    block = timesnet.TimesBlock(TimesNetConfig(width=3, feedforward=4, kernels=3, periods=6)).train(training)
    for inception in (block.first, block.second):
        nn.init.normal_(inception.biases)
    tokens = variable(3, 20, 3)

    def inception(layer, grid):
        pairs = zip(layer.weights, layer.biases, strict=True)
        return torch.stack([functional.conv2d(grid, weight, bias, padding="same") for weight, bias in pairs]).mean(0)

    def plain(batch):
        amplitudes = torch.fft.rfft(batch, dim=1).abs().mean(-1)
        chosen = amplitudes.mean(0)[1:].topk(6).indices + 1
        result = batch
        for frequency, share in zip(chosen.tolist(), amplitudes[:, chosen].softmax(1).T, strict=True):
            period = 20 // frequency
            grid = functional.pad(batch.mT, (0, -20 % period)).unflatten(2, (-1, period))
            grid = inception(block.second, functional.gelu(inception(block.first, grid)))
            result = result + share[:, None, None] * grid.flatten(2)[..., :20].mT
        return result

    expected = plain(tokens) if training else torch.cat([plain(one) for one in tokens.split(1)])
    assert_same(block(tokens), expected, block, tokens)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("length", "sources"), [(24, 24), (21, 30), (24, 10)])
def test_auto_correlation(training, length, sources):
    layer = autoformer.AutoCorrelation(length, AutoformerConfig(width=4)).train(training)
    tokens, others = variable(3, length, 4), variable(3, sources, 4, seed=1)
    keys, values = (functional.pad(part(others), (0, 0, 0, length - sources)) for part in (layer.key, layer.value))
    spectrum = torch.fft.rfft(layer.query(tokens), dim=1) * torch.fft.rfft(keys, dim=1).conj()
    correlations = torch.fft.irfft(spectrum, dim=1).mean(-1)
    rows = []
    for correlation, own in zip(correlations, values, strict=True):
        lags = (correlations.mean(0) if training else correlation).topk(3).indices
        shares = correlation[lags].softmax(0)
        rows.append(sum(share * own.roll(-lag, 0) for share, lag in zip(shares, lags.tolist(), strict=True)))
    assert_same(layer(tokens, others), layer.output(torch.stack(rows)), layer, tokens, others)


def test_autoformer_block_in_parts():
    block, tokens = autoformer.EncoderBlock(24, AutoformerConfig(width=4, dropout=0)), variable(5, 24, 4)
    block.windows_at_once = 2

    def season(tokens):
        return tokens - pooled_average(tokens.mT, 25).mT

    halfway = season(tokens + block.correlation(tokens, tokens))
    assert_same(block(tokens), season(halfway + block.feedforward(halfway)), block, tokens)


@pytest.mark.parametrize("horizon", [1, 8])
def test_nonstationary_decoder_skips_only_unread_tokens(horizon):
    model = network("nonstationary-transformer", horizon=horizon, channels=2, decoder_layers=2, dropout=0)
    contexts = variable(3, 32, 2)
    fast, last = model(contexts), model.decoder[-1]
    last.register_forward_pre_hook(lambda _, given: (*given[:2], model.causal, *given[3:]))
    last.register_forward_hook(lambda _, __, tokens: tokens[:, model.causal.shape[0] - horizon :])
    assert_same(fast, model(contexts), model, contexts)


@pytest.mark.parametrize("fused", [True, False])
def test_destationary_attention(fused):
    layer = Attention(TransformerConfig(width=6, heads=2, dropout=0.0), fused=fused)
    tokens, sources, tau, delta = variable(2, 4, 6), variable(2, 5, 6, seed=1), variable(2, 1, 1), variable(2, 1, 5)
    heads = zip(*(x.chunk(2, -1) for x in (layer.query(tokens), layer.key(sources), layer.value(sources))), strict=True)
    plain = layer.output(
        torch.cat([((q @ k.mT * tau + delta) / math.sqrt(3)).softmax(-1) @ v for q, k, v in heads], -1)
    )
    assert_same(layer(tokens, sources, delta[:, None] / math.sqrt(3), tau), plain, layer, tokens, sources, tau, delta)


def test_itransformer_skips_only_unread_tokens():
    model, contexts = network("itransformer", channels=3, dropout=0), variable(2, 32, 3)
    standard, mean, deviation = layers.standardise(contexts.mT)
    tokens = model.embedding(torch.cat([standard, model.calendar().mT.expand(2, -1, -1)], 1))
    for block in model.blocks:
        tokens = block(tokens, tokens)
    assert_same(model(contexts), (model.head(model.norm(tokens))[:, :3] * deviation + mean).mT, model, contexts)
