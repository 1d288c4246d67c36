"""Chronos and TimesFM. The examples load published weights, and the other tests build small random networks."""

import numpy as np
import pytest
import timesfm
import torch
from chronos import Chronos2Pipeline, ChronosBoltPipeline, ChronosConfig, ChronosModel, ChronosPipeline
from chronos.chronos3 import Chronos3Config, Chronos3Model, Chronos3Pipeline
from chronos.chronos_bolt import ChronosBoltModelForForecasting
from timesfm3.torch import configs
from transformers import T5Config, T5ForConditionalGeneration

import stresscast
from stresscast import Forecast
from tests.foundation.conftest import tiny_folder, tiny_weights  # noqa: F401
from tests.foundation.test_networks import timesfm_package  # noqa: F401
from tests.libraries.arrays import DECILES, PAIR, scores_as

SIZES = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
PATCHES = {"context_length": 64, "input_patch_size": 8, "input_patch_stride": 8, "quantiles": DECILES}


def by_level(quantiles):
    return {level: quantiles[..., index] for index, level in enumerate(DECILES)}


def chronos_2(folder):
    return Chronos2Pipeline.from_pretrained(folder / "chronos-2")


def chronos_3(folder):
    config = Chronos3Config(**SIZES, chronos_config=PATCHES | {"output_patch_size": 8})
    return Chronos3Pipeline(Chronos3Model(config).eval())


def bolt():
    config = T5Config(**SIZES, decoder_start_token_id=0, chronos_config=PATCHES | {"prediction_length": 8})
    return ChronosBoltPipeline(ChronosBoltModelForForecasting(config).eval())


def sampling():
    tokens = {"n_tokens": 64, "n_special_tokens": 2, "pad_token_id": 0, "eos_token_id": 1, "use_eos_token": True}
    draws = {"num_samples": 5, "temperature": 1.0, "top_k": 50, "top_p": 1.0}
    limits, lengths = {"low_limit": -5, "high_limit": 5}, {"context_length": 64, "prediction_length": 8}
    config = ChronosConfig("MeanScaleUniformBins", limits, model_type="seq2seq", **tokens, **draws, **lengths)
    network = T5ForConditionalGeneration(T5Config(**SIZES, vocab_size=64, decoder_start_token_id=0))
    return ChronosPipeline(config.create_tokenizer(), ChronosModel(config, network).eval())


@pytest.mark.parametrize("build", [chronos_2, chronos_3])
def test_a_recent_chronos_forecasts_each_task_alone_with_its_channels_at_each_horizon(build, tiny_folder):  # noqa: F811
    pipeline = build(tiny_folder)

    def by_hand(contexts, horizon):
        quantiles, _ = pipeline.predict_quantiles(contexts.swapaxes(1, 2), horizon, cross_learning=False)
        return Forecast(None, by_level(np.stack(quantiles).swapaxes(1, 2)))

    report = scores_as(pipeline, by_hand, PAIR, longest_only=False)
    assert (report.about["protocol"], report.about["point"]) == ("frozen", "median")


@pytest.mark.parametrize(("build", "point"), [(bolt, "median"), (sampling, "mean")])
def test_an_earlier_chronos_forecasts_each_channel(build, point):
    pipeline = build()

    def by_hand(contexts, horizon):
        torch.manual_seed(0)
        quantiles, mean = pipeline.predict_quantiles(torch.tensor(contexts), horizon)
        return Forecast(mean, by_level(quantiles))

    assert scores_as(pipeline, by_hand, PAIR, inputs="univariate").about["point"] == point


def test_timesfm_2_keeps_its_settings_or_gets_a_compiled_copy(timesfm_package):  # noqa: F811
    def by_hand(contexts, horizon):
        point, rows = timesfm_package.forecast(horizon, list(contexts))
        return Forecast(point, by_level(rows[..., 1:]))

    scores_as(timesfm_package, by_hand)
    bare = timesfm.TimesFM_2p5_200M_torch(torch_compile=False)
    bare.model = timesfm_package.model
    options = {"normalize_inputs": True, "use_continuous_quantile_head": True, "fix_quantile_crossing": True}
    timesfm_package.compile(timesfm.ForecastConfig(64, 128, per_core_batch_size=2, **options))
    scores_as(bare, by_hand)
    assert bare.compiled_decode is None


def test_timesfm_3_forecasts_channels_together(tmp_path):
    norms = dict.fromkeys(("attention_norm", "feedforward_norm", "qk_norm"), "rms")
    switches = {"use_rope_seq": True, "use_rope_var": True, "use_bias": False, "deterministic": True}
    layer = configs.TransformerConfig(
        model_dims=16, hidden_dims=16, num_heads=2, ff_activation="relu", **norms, **switches
    )
    timesfm.TimesFM3Torch(
        input_patch_len=8,
        output_patch_len=16,
        residual_block_config=configs.ResidualBlockConfig(
            hidden_dims=16, output_dims=16, use_bias=False, activation="relu"
        ),
        transformer_config=configs.StackedTransformersConfig(num_layers=1, transformer=layer),
    ).save_pretrained(tmp_path)
    model = timesfm.TimesFM3Forecaster.from_pretrained(str(tmp_path), device="cpu")

    def by_hand(contexts, horizon):
        outputs = model.predict_batch([context.T for context in contexts], horizon, return_quantiles=True)
        return Forecast(None, by_level(np.stack([output.quantiles for output in outputs]).swapaxes(1, 2)))

    scores_as(model, by_hand, PAIR, longest_only=False)


@pytest.mark.parametrize("heading", ["Chronos", "TimesFM"])
def test_the_example(heading, run_example):
    assert run_example(heading)["trend"].base.oracle_distance < 0.01


def test_the_chronos_pipeline_scores_as_the_reference_forecaster(tiny_weights):  # noqa: F811
    ours, theirs = (stresscast.evaluate(model, PAIR).summary for model in ("chronos-2", chronos_2(tiny_weights)))
    assert (theirs.mse, theirs.pinball) == pytest.approx((ours.mse, ours.pinball), rel=1e-3)
