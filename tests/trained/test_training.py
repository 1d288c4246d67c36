import copy
import math
from dataclasses import replace

import pytest
import torch
from torch import nn

from stresscast_domain.errors import ForecastFailedError, InvalidInputError
from stresscast_forecasters.trained import windows
from stresscast_forecasters.trained.recipe import HALVING, Recipe, Split, decay, one_cycle
from stresscast_forecasters.trained.training import Progress, fit, fit_together
from tests.trained.tiny import STACKED, network, noise, waves

SPLIT = Split.at(100, 20, 32)
SERIES = torch.from_numpy(waves(4, 120, 2))


def fit_tiny(model, recipe, series=SERIES[0], **options):
    return fit(model, series, SPLIT, recipe, lookback=32, horizon=8, seed=5, **options)


def plain_loop(model, recipe):
    """The recipe as a textbook would write it. Gives the validation losses, and leaves the best weights."""
    optimiser = torch.optim.AdamW(model.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda epoch: 0.5 ** max(0, epoch - 1))
    training = torch.stack([SERIES[0, start : start + 40] for start in range(61)])
    validation = torch.stack([SERIES[0, start : start + 40] for start in range(68, 81)])
    shuffler, losses = torch.Generator().manual_seed(5), []
    for epoch in range(recipe.epochs):
        for batch in training[torch.randperm(61, generator=shuffler)].split(recipe.batch_size):
            optimiser.zero_grad()
            (model(batch[:, :32]) - batch[:, 32:]).square().mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), recipe.max_gradient_norm or math.inf)
            optimiser.step()
        scheduler.step()
        losses.append((model(validation[:, :32]) - validation[:, 32:]).square().mean().item())
        if losses[-1] == min(losses):
            best, best_epoch = copy.deepcopy(model.state_dict()), epoch
        elif epoch - best_epoch >= recipe.patience:
            break
    model.load_state_dict(best)
    return losses


@pytest.mark.parametrize("name", ["dlinear", "paifilter"])
@pytest.mark.parametrize("extras", [{}, {"weight_decay": 0.1, "max_gradient_norm": 0.2}])
def test_the_trainer_is_a_plain_loop(name, extras):
    recipe = Recipe(2**-4, batch_size=16, epochs=12, patience=2, **extras)
    ours, plain = network(name, channels=2), network(name, channels=2)
    assert fit_tiny(ours, recipe).losses == pytest.approx(plain_loop(plain, recipe), rel=1e-9)
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


def test_a_batch_taken_in_uneven_parts_trains_as_the_whole():
    recipe = Recipe(2**-8, batch_size=16, epochs=2, max_gradient_norm=0.2)
    ours, plain = (network("nonstationary-transformer", channels=2, dropout=0) for _ in range(2))
    ours.windows_at_once = 6
    assert fit_tiny(ours, recipe).losses == pytest.approx(plain_loop(plain, recipe), rel=1e-7)
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("name", STACKED)
def test_a_stack_trains_each_fit_as_if_alone(name, channels):
    recipe, series = Recipe(0.01, batch_size=40, epochs=2), SERIES[:2, :, :channels]
    together = [network(name, channels=channels) for _ in series]
    fit_together(together, series, SPLIT, recipe, seed=5)
    for stacked, own in zip(together, series, strict=True):
        alone = network(name, channels=channels)
        fit_tiny(alone, recipe, own)
        torch.testing.assert_close(stacked.state_dict(), alone.state_dict())


def test_fits_of_a_stack_stop_at_their_own_epochs():
    recipe = Recipe(0.02, epochs=25, patience=2, schedule=decay(1))
    series = torch.from_numpy(waves(8, 120, 2))
    together = [network("tsmixer", channels=2) for _ in series]
    progress = fit_together(together, series, SPLIT, recipe, seed=5)
    assert len({len(one.losses) for one in progress}) > 2
    for stacked, own, history in zip(together, series, progress, strict=True):
        alone = network("tsmixer", channels=2)
        assert fit_tiny(alone, recipe, own).losses == pytest.approx(history.losses)
        torch.testing.assert_close(stacked.state_dict(), alone.state_dict())


def test_windows_prepared_batch_by_batch_train_alike(monkeypatch):
    recipe, marks = Recipe(epochs=2), noise(120, 4)
    kept = fit_tiny(network("itransformer", channels=2), recipe, marks=marks)
    monkeypatch.setattr(windows, "MAX_KEPT_VALUES", 0)
    assert fit_tiny(network("itransformer", channels=2), recipe, marks=marks).losses == pytest.approx(kept.losses)


def test_any_module_trains_only_what_requires_a_gradient():
    model = nn.Sequential(nn.Conv1d(32, 16, 1), nn.Conv1d(16, 8, 1)).double()
    model[0].requires_grad_(False)
    before, calls, epochs = copy.deepcopy(model), [], []
    model.register_forward_pre_hook(lambda module, _: calls.append(module.training))
    fit_tiny(model, Recipe(batch_size=8, epochs=3, max_batches=2), on_epoch=lambda one: epochs.append(len(one.losses)))
    assert torch.equal(model[0].weight, before[0].weight)
    assert not torch.equal(model[1].weight, before[1].weight)
    assert (sum(calls), epochs, model.training) == (6, [1, 2, 3], False)


def test_san_keeps_its_statistics_as_pretraining_left_them():
    recipe, whole, pretrained = Recipe(0.01, epochs=2), *(network("san-dlinear", channels=2) for _ in range(2))
    fit_tiny(whole, recipe)
    fit_tiny(pretrained.statistics, replace(recipe, epochs=5, learning_rate=1e-4))
    torch.testing.assert_close(whole.statistics.state_dict(), pretrained.statistics.state_dict())


def test_training_leaves_the_callers_random_state_alone():
    before = torch.get_rng_state()
    fit_tiny(network("tsmixer", channels=2), Recipe(epochs=1))
    assert torch.equal(torch.get_rng_state(), before)


def test_a_loss_that_is_not_finite_is_no_improvement():
    progress = Progress()
    assert [progress.record(loss) for loss in (math.inf, 2, math.nan, 3, 2)] == [False, True, False, False, True]


def test_divergence_is_an_error():
    with pytest.raises(ForecastFailedError, match="diverged"):
        fit_tiny(network("dlinear", channels=2), Recipe(epochs=2), SERIES[0] * math.nan)


def test_too_few_rows_are_refused():
    with pytest.raises(InvalidInputError, match="Rows 68 to 105 hold no window"):
        fit_tiny(network("dlinear", channels=2), Recipe(), SERIES[0, :105])


def test_the_papers_rows():
    assert Split.of_history(3277, 512) == (range(2867), range(2355, 3277))


def test_schedules():
    assert [HALVING(epoch + 0.5) for epoch in range(5)] == [1, 1, 0.5, 0.25, 0.125]
    assert [decay(0.5, hold=5, every=5)(epoch) for epoch in (4, 5, 9, 10)] == [1, 0.5, 0.5, 0.25]
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)])
    reference = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1, total_steps=1000)
    for step in range(999):
        assert one_cycle(10)(step / 100) == pytest.approx(reference.get_last_lr()[0], abs=0.004)
        optimiser.step()
        reference.step()
