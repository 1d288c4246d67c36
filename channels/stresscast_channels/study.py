"""A whole channel study, from a series to its report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from stresscast_channels.data.panel import choose_panel
from stresscast_channels.data.series import SplitSeries, checked_table, evenly_spaced, prepare_series
from stresscast_channels.keep.choice import SourceChoice
from stresscast_channels.measures.correlation import CrossLag
from stresscast_channels.measures.crossing import drift_p_value
from stresscast_channels.measures.estimates import as_grid, hierarchical_mean
from stresscast_channels.measures.needed import Need, SystemOracle
from stresscast_channels.measures.own_models import OwnModel, OwnModels, Trainable, by_name
from stresscast_channels.measures.predictors import (
    Predictor,
    RidgePredictor,
    UserModel,
    context_length,
    reading_file,
)
from stresscast_channels.measures.related import Dependency
from stresscast_channels.measures.used import RelianceStudy
from stresscast_channels.measures.useful import SourceSelection, choose_targets
from stresscast_channels.measures.utility import lead_utility
from stresscast_channels.neural.calibration import CALIBRATIONS
from stresscast_channels.report.answers import keep_findings, keep_summary, with_mismatches
from stresscast_channels.report.findings import horizon_findings, study_findings
from stresscast_channels.report.matrices import across_horizons, agreements, side_by_side
from stresscast_domain.arrays import Integers
from stresscast_domain.calendar import Calendar
from stresscast_domain.errors import UnavailableError
from stresscast_domain.reading import repeating_notes
from stresscast_domain.study import HorizonStudy, SoftResult, Study, SupportGain
from stresscast_domain.study_fit import choose_block, fit_settings, source_budget
from stresscast_domain.study_settings import StudySettings
from stresscast_forecasters.interface import Forecaster
from stresscast_forecasters.trained import torch_missing

if TYPE_CHECKING:
    from stresscast_channels.neural.experiments import Experiments
    from stresscast_channels.neural.supported_model import SupportedModel

# progress(stages done, stages in all, the stage now running). It is called after every epoch too, and may raise.
Progress = Callable[[int, int, str], None]
OnModel = Callable[["SupportedModel"], None]
_PROBED_WINDOWS = 8


def run_study(
    values: ArrayLike,
    names: Sequence[str] | None = None,
    settings: StudySettings | Mapping[str, Any] | None = None,
    *,
    filled: ArrayLike | None = None,
    categories: Mapping[str, ArrayLike] | None = None,
    notes: Sequence[str] = (),
    step: float | None = None,
    calendar: Calendar | None = None,
    model: OwnModels = None,
    progress: Progress | None = None,
    on_model: OnModel | None = None,
    oracle: SystemOracle | None = None,
) -> Study:
    """Study the finite series `values[row, channel]`, whose rows are `step` seconds apart.

    Values marked in `filled[row, channel]` serve only as history. `categories` mark the rows at which each holds,
    such as a holiday. `notes` are repeated in the report, and in any refusal of the series. `model` is one model, or
    several by name, to measure beside the reference forecasters; `calendar` gives them the rows' times.
    With bounded support, `on_model` receives each horizon's supported model of the first seed. `oracle` is that of
    the system that drew the values, if it is known.
    """
    check_settings(asked := as_mapping(settings))
    models = by_name(model)
    with repeating_notes(notes):
        values, names = checked_table(values, names)
        settings, length_note = fit_settings(asked, len(values), step)
        series = prepare_series(values, names, settings, filled, categories)
    # These refuse now what would otherwise fail after minutes of work.
    source_budget(len(series.names), settings)
    block, block_note = choose_block(settings.block, step, series.training_end - settings.horizons[-1])
    # The lookback shrinks to leave origins for fitting. A user's model forecasts only test rows, so needs none left.
    context = settings.lookback if asked.get("lookback") is not None else min(StudySettings.lookback, series.test_start)
    if models and context != settings.lookback:
        length_note = f"{length_note} Your own models get {context} rows of context."

    run = _Run(series, settings, block, models, context, calendar or Calendar(), oracle, progress)
    horizons = tuple(run.at(horizon, on_model) for horizon in settings.horizons)
    run.stages.begin("Done")
    support = _support_gains(horizons, settings.seed)
    return Study(
        rows=len(series.raw),
        channels=series.names,
        split=(series.training_end, series.test_start - series.training_end, series.test_end - series.test_start),
        block=block,
        shown_targets=run.names_of(run.panel.targets),
        shown_sources=run.names_of(run.panel.sources),
        settings={name: list(value) if isinstance(value, tuple) else value for name, value in asdict(settings).items()},
        notes=tuple(
            dict.fromkeys(note for note in (*notes, length_note, *series.notes, block_note, *run.notes) if note)
        ),
        horizons=horizons,
        across_horizons=across_horizons(horizons, settings.top),
        support=support,
        needed_by_lead=tuple(
            as_grid(run.panel.blank_own(run.need.at_offset(lead))) for lead in range(1, settings.horizons[-1] + 1)
        )
        if run.need
        else (),
        findings=(keep_summary(horizons), *study_findings(horizons, support)),
    )


def as_mapping(settings: StudySettings | Mapping[str, Any] | None) -> Mapping[str, Any]:
    """The settings that were asked for. A `StudySettings` asks for all of them."""
    return asdict(settings) if isinstance(settings, StudySettings) else settings or {}


def check_settings(settings: StudySettings | Mapping[str, Any] | None) -> StudySettings:
    """Checked settings that this installation can run."""
    checked = StudySettings.from_mapping(as_mapping(settings))
    if checked.needs_torch and (cause := torch_missing()):
        raise UnavailableError(
            f"The MLP, reference networks, transfer and bounded support need the torch extra. {cause}"
        )
    return checked


class _Stages:
    def __init__(self, total: int, progress: Progress | None) -> None:
        self._total, self._progress = total, progress
        self._done, self._name = -1, ""

    def begin(self, name: str) -> None:
        self._done, self._name = self._done + 1, name
        self.tick()

    def tick(self) -> None:
        if self._progress:
            self._progress(self._done, self._total, self._name)


class _Run:
    """What the horizons of a study share."""

    def __init__(
        self,
        series: SplitSeries,
        settings: StudySettings,
        block: int,
        models: Mapping[str, OwnModel],
        context: int,
        calendar: Calendar,
        oracle: SystemOracle | None,
        progress: Progress | None,
    ) -> None:
        self._series, self._settings, self._calendar, self._oracle = series, settings, calendar, oracle
        self._context = context
        self.notes: list[str | None] = []
        forecasters = len(settings.models) + len(models) + (oracle is not None)
        per_horizon = 1 + forecasters + settings.mlp + settings.transfer + settings.soft + settings.support
        self.stages = _Stages(4 + per_horizon * len(settings.horizons), progress)

        self.stages.begin("Seasons and lags")
        self._models = {name: self._fitted(model) for name, model in models.items()}
        self._choice = SourceChoice(series, settings, choose_targets(series.names, settings.targets))
        self.stages.begin("Dependency")
        filled = series.filled[: series.training_end]
        # At the channel's mean, a filled value adds nothing to any covariance.
        self._cross_lag = CrossLag(np.where(filled, 0, series.training) if filled.any() else series.training, block)
        self._dependency = Dependency(self._cross_lag, settings.horizons)
        self.stages.begin("Source selection")
        self._selection = SourceSelection(series, settings)
        self.stages.begin("Utility at every lead")
        self.panel = panel = choose_panel(self._selection, self._dependency.matrices[1], settings)
        self._utility = lead_utility(
            self._selection.training.features[panel.sources],
            series.training[:, panel.sources],
            self._selection.origins,
            panel.own,
            settings.horizons[-1],
            filled[:, panel.sources],
        )
        self.need = Need(oracle, panel, settings.horizons[-1]) if oracle else None
        if len(panel.targets) < len(self._selection.targets) or len(panel.sources) < len(series.names):
            self.notes.append(
                f"Matrices and importance cover {len(panel.targets)} of {len(self._selection.targets):,} targets and "
                f"{len(panel.sources)} of {len(series.names):,} sources; the ridge and MLP forecasters read only those."
            )
        self._neural: Experiments | None = None
        if settings.needs_torch:
            from stresscast_channels.neural import experiments

            self._neural = experiments.Experiments(series, settings, self._selection, panel, self.stages.tick)
            self.notes.extend(self._neural.notes())

    def names_of(self, channels: Integers) -> tuple[str, ...]:
        return tuple(self._series.names[channel] for channel in channels)

    def at(self, horizon: int, on_model: OnModel | None) -> HorizonStudy:
        settings, neural, panel = self._settings, self._neural, self.panel
        index = settings.horizons.index(horizon)
        trial = RelianceStudy(self._series, settings, panel, self._selection.sets, self._utility, self.need, horizon)
        origins = trial.interventions.origins
        reliances = [trial.measure(name, predictor) for name, predictor in self._predictors(horizon, origins)]
        self.stages.begin(f"Sources to keep at horizon {horizon}")
        shown = self.names_of(panel.targets), self.names_of(panel.sources)
        own = {one.used.model: one.matrices["mse"] for one in reliances if one.used.model in self._models}
        keep = with_mismatches(
            self._choice.at(horizon), own, *shown, horizon=horizon, known_ahead=self._series.known_ahead
        )

        mlp = transfer = support = latent = None
        if neural and settings.mlp:
            self.stages.begin(f"MLP confirmation at horizon {horizon}")
            mlp = neural.confirm(index)
        if neural and settings.transfer:
            self.stages.begin(f"Masks at horizon {horizon}")
            transfer = neural.transfer(index)
        soft: tuple[SoftResult, ...] = ()
        if neural and settings.soft:
            self.stages.begin(f"Soft mechanisms at horizon {horizon}")
            soft = neural.soft(horizon)
        if neural and settings.support:
            self.stages.begin(f"Bounded support at horizon {horizon}")
            support = neural.support(horizon, on_model)
        if neural and "itransformer" in settings.networks:
            latent = neural.latent(horizon)

        related = self._dependency.report(horizon, panel.targets)
        if horizon > 1 and (neighbours := related.drifts[0].neighbours) < len(self._series.names) - 1:
            related = replace(related, drift_p_value=drift_p_value(self._cross_lag, horizon, neighbours))
        useful = self._selection.report(index, mlp)
        matrices = side_by_side(horizon, panel, self._dependency, self._utility, latent, reliances, self.need)
        study = HorizonStudy(
            horizon,
            related.drifts[0].adjusted.value,
            useful.ridge.adaptive_gain.value,
            related,
            useful,
            tuple(reliance.used for reliance in reliances),
            transfer,
            support,
            matrices,
            agreements(matrices, settings.top),
            findings=(),
            soft=soft,
            keep=keep,
        )
        return replace(study, findings=(*keep_findings(keep), *horizon_findings(study, *shown)))

    def _fitted(self, model: OwnModel) -> UserModel:
        if not isinstance(model, Trainable):
            return model
        training = self._series.as_read(self._settings.scaled_inputs)[: self._series.training_end]
        self.notes.append("A model that had yet to be fitted was fitted once, on the training rows.")
        return model.fit(training.copy(), self._calendar, self._settings.horizons[-1])

    def _predictors(self, horizon: int, origins: Integers) -> Iterator[tuple[str, Predictor]]:
        """The user's models come first, so that a fault in one shows before anything is trained."""
        series, settings, panel = self._series, self._settings, self.panel
        for name, model in self._models.items():
            self.stages.begin(f"Importance for {name} at horizon {horizon}")
            lookback = context_length(model, self._context)
            predictor = reading_file(
                model,
                series,
                panel,
                lookback,
                horizon,
                scaled=settings.scaled_inputs,
                calendar=self._calendar,
                one_target=len(self._selection.targets) == 1,
            )
            if not (isinstance(model, Forecaster) and model.isolates_contexts):
                note = predictor.probe(origins[evenly_spaced(len(origins), _PROBED_WINDOWS)])
                self.notes.append(f"{name}: {note}" if note and len(self._models) > 1 else note)
            yield name, predictor
        for name in settings.models:
            self.stages.begin(f"Importance for {name} at horizon {horizon}")
            if name == "ridge":
                yield name, RidgePredictor(series, panel, self._selection.origins, horizon)
            elif self._neural:
                yield name, self._neural.predictor(name, horizon)
        if self._oracle:
            self.stages.begin(f"Importance for the oracle at horizon {horizon}")
            yield "oracle", reading_file(self._oracle.forecast, series, panel, 1, horizon, scaled=False)


def _support_gains(horizons: Sequence[HorizonStudy], seed: int) -> tuple[SupportGain, ...]:
    gains = np.array([[one.gain_by_seed for one in study.support.calibrations] for study in horizons if study.support])
    if gains.size <= len(CALIBRATIONS):
        return ()
    return tuple(SupportGain(name, hierarchical_mean([gains[:, row]], seed)) for row, name in enumerate(CALIBRATIONS))
