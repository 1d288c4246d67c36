"""From several models to their comparison in one call."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from stresscast.adapters import is_onnx, open_model
from stresscast.adapters.calling import Inputs
from stresscast.comparison import Comparison
from stresscast.evaluation import DEFAULT_SUITE, draw_batch, evaluate
from stresscast.loading import load_object, short_name
from stresscast.local import LocalBatch
from stresscast.local_result import LocalResult, describe_tasks
from stresscast.references import reference_report
from stresscast.report import Report
from stresscast.saved_reports import Comparable, SavedReport
from stresscast.selections import Narrowing, narrow
from stresscast.twins import like_of
from stresscast_domain.errors import InvalidInputError, StresscastError
from stresscast_domain.layout import UNSTRESSED
from stresscast_domain.selection import Selection
from stresscast_domain.wording import listed
from stresscast_evaluator.scope import resolve
from stresscast_forecasters import registry
from stresscast_generators import BUILTIN_SUITES, Suite, builtin_suite, stored_suite

# On the paper's ten seeds, the gate often misses a model that is 20% worse. These begin with those.
DISCOVERY_SEEDS = range(1101, 1161)


def compare(
    models: Any,
    *others: Any,
    suite: str | PathLike[str] | Suite | None = None,
    like: Any = None,
    loss: str | None = None,
    selection: Narrowing | None = None,
    seeds: Iterable[int] | None = None,
    context: int | None = None,
    horizon: int | Iterable[int] | None = None,
    column: str | None = None,
    stresses: Iterable[str] | None = None,
    periods: Iterable[float] | None = None,
    reading: Mapping[str, Any] | None = None,
    inputs: Inputs | None = None,
    longest_only: bool = False,
    jobs: int = 1,
    progress: bool = True,
) -> Comparison:
    """Say which model to choose, by how much, and under which stress the answer changes. No server is asked.

        stresscast.compare({"new": new, "old": old}, "shocks").fail_if_worse("5%")
        stresscast.compare(forecast, "chronos-2", "baseline.json")

    Args:
        models: A dictionary of two or more models by name, a list of them, or the first of them. Each is anything that
            `evaluate` takes, a `Report`, or the path of a report that was saved as `.json`.
        others: The other models. After a dictionary or a list, the suite.
        suite: As in `evaluate`. It is drawn once for all. The default is that of the reports, or else "discovery".
        like: Your own series in place of a suite, as in `evaluate`. The twin without stress decides the choice.
        loss: "squared", "absolute" or "pinball". The default is that of the reports, or else "squared".
        selection: What `Comparison.select` takes, such as `{"leads": "1-24"}`. The default is that of the reports.
        seeds: The replicates to draw, instead of the suite's own. More of them make the intervals narrower.
            On "discovery" the default is 60, or the paper's ten beside a report or a neural reference.
        context: The steps that the models see, instead of the suite's own.
        horizon: The steps that they forecast, or several such numbers, instead of the suite's own.
        column: With `like`, the series to fit.
        stresses: With `like`, the sweeps to include.
        periods: With `like`, the seasons' lengths in steps.
        reading: With `like`, any options that `inspect` takes.
        inputs: The form in which Python models take their contexts, as in `evaluate`.
        longest_only: Ask Python models only for the longest horizon, as in `evaluate`.
        jobs: The processes that forecast side by side, or -1 for one on each core.
        progress: Show progress bars in terminals and notebooks.
    """
    if not isinstance(models, Mapping | list | tuple):
        models = [models, *others]
    elif len(others) + (suite is not None) > 1:
        raise InvalidInputError("A dictionary or list of models is followed by one suite at most.")
    elif others:
        suite = others[0]
    if len(models) < 2:
        raise InvalidInputError(f"A comparison needs two models or more; got {len(models)}.")
    # Whatever can be refused is refused before a model spends hours on the tasks.
    named = models.items() if isinstance(models, Mapping) else ((None, model) for model in models)
    entrants = [_Entrant.of(name, model) for name, model in named]
    scored = [(entrant.label, entrant.result) for entrant in entrants if entrant.result]
    chosen = _common_selection(entrants, Narrowing(**(selection or {})) | (Narrowing(loss=loss) if loss else {}))
    abouts = [(label, result.about()) for label, result in scored]
    for other in abouts[1:]:
        _check_same_tasks(abouts[0], other)
    for _, result in scored:
        result.errors(chosen)

    is_discovery = like is None and isinstance(suite, str | None) and suite in (None, DEFAULT_SUITE)
    if seeds is None and is_discovery and not any(entrant.needs_the_papers_seeds for entrant in entrants):
        seeds = DISCOVERY_SEEDS
    own_data = like_of(like, column=column, stresses=stresses, periods=periods, reading=reading)
    asked = (suite, seeds, context, horizon, own_data)
    is_asked = any(option is not None for option in asked)
    if is_asked or len(scored) < len(entrants):
        batch = draw_batch(*asked) if is_asked or not scored else _batch_of(scored)
        batch.require(chosen.loss)
        resolve(batch.draw.layout, chosen)
        if scored:
            _check_same_tasks(abouts[0], ("this run", describe_tasks(batch)))
        for entrant in entrants:
            if not entrant.result:
                entrant.run(batch, progress, inputs=inputs, longest_only=longest_only, jobs=jobs).errors(chosen)
    return Comparison(_by_name(entrants), chosen)


@dataclass
class _Entrant:
    """A model as it was given. It has a `result` once it is scored."""

    name: str | None
    model: Any
    typed: str | None = None  # its text, if it was given as one
    result: Comparable | None = None
    selection: Selection | None = None

    @classmethod
    def of(cls, name: object, model: Any) -> "_Entrant":
        name = None if name is None else str(name)
        if isinstance(model, Report):
            return cls(name, model, None, model.comparable(), model.selection)
        if not isinstance(model, str | PathLike):
            return cls(name, model)
        text, path = str(model), Path(model)
        if path.suffix.lower() == ".json":
            saved = SavedReport(path)
            return cls(path.stem if name is None else name, model, text, saved, saved.selection)
        if isinstance(model, str) and ":" in text and not is_onnx(text):
            return cls(short_name(text) if name is None else name, load_object(text), text)
        if text in BUILTIN_SUITES:
            raise InvalidInputError(f"{text} is a suite and not a model. Name it as suite={text!r}, or with --suite.")
        if path.suffix.lower() in (".html", ".csv", ".tex"):
            raise InvalidInputError(f"Only a report that was saved as .json can be compared; got {text}.")
        if not _is_reference(text):
            with open_model(model):
                pass
        return cls(name, model, text)

    @property
    def needs_the_papers_seeds(self) -> bool:
        """Whether it is scored already, or is a neural reference, whose forecasts ship or are slow to make."""
        is_reference = isinstance(self.model, str) and _is_reference(self.model)
        return bool(self.result) or (is_reference and registry.parse(self.model).reference.protocol != "statistical")

    @property
    def label(self) -> str:
        return self.typed or self.name or (self.result.about()["model"] if self.result else "")

    def run(self, batch: LocalBatch, progress: bool, *, jobs: int, **python_options: Any) -> Comparable:
        if isinstance(self.model, str) and _is_reference(self.model):
            report = reference_report(batch, self.model, progress)
        else:
            options: dict[str, Any] = {} if isinstance(self.model, str | PathLike) else python_options | {"jobs": jobs}
            report = evaluate(self.model, batch, name=self.name, progress=progress, **options)
        self.result = report.comparable()
        return self.result


def _is_reference(name: str) -> bool:
    return name.partition("@")[0] in registry.REFERENCES and bool(registry.parse(name))


def _by_name(entrants: Sequence[_Entrant]) -> dict[str, Comparable]:
    """Models of one name are told apart by their text, or else by a number."""
    found = [(one.name or one.result.about()["model"], one.typed, one.result) for one in entrants if one.result]
    names, results = [name for name, _, _ in found], {}
    for number, (name, typed, result) in enumerate(found, 1):
        own = typed if typed and names.count(name) > 1 else name
        results[f"{own} ({number})" if own in results else own] = result
    return results


def _common_selection(entrants: Sequence[_Entrant], narrowing: Narrowing) -> Selection:
    selections = {narrow(one.selection, **narrowing): one.label for one in entrants if one.selection}
    if len(selections) > 1:
        (first, one), (second, other), *_ = selections.items()
        differing = listed(name for name, value in vars(first).items() if vars(second)[name] != value)
        raise InvalidInputError(f"The reports {one} and {other} select different {differing}. Say which to compare on.")
    return next(iter(selections), narrow(**narrowing))


def _batch_of(scored: Sequence[tuple[str, Comparable]]) -> LocalBatch:
    """The batch on which these reports were made."""
    for _, result in scored:
        if isinstance(result, LocalResult):
            return result.batch
    label, about = scored[0][0], scored[0][1].about()
    try:
        definition = about["suite_definition"]
        suite = stored_suite(definition) if definition else builtin_suite(about["batch"])
    except StresscastError:
        raise InvalidInputError(
            f"{label} does not hold all of its suite, {about['batch']}. Name that suite, or its data with like=, "
            "and any seeds that you chose."
        ) from None
    first, *rest = map(tuple, about["seeds"].values())
    return draw_batch(suite, first if all(seeds == first for seeds in rest) else None, None, None)


def _check_same_tasks(first: tuple[str, Mapping[str, Any]], second: tuple[str, Mapping[str, Any]]) -> None:
    (one, own), (other, theirs) = first, second
    is_twin = UNSTRESSED in own["seeds"]
    if own["batch"] != theirs["batch"]:
        cause = f"their suites are {own['batch']} and {theirs['batch']}"
    elif own["context"] != theirs["context"]:
        cause = f"their contexts have {own['context']} and {theirs['context']} steps"
    elif own["horizons"] != theirs["horizons"]:
        cause = f"one has horizons {listed(own['horizons'])}, and the other {listed(theirs['horizons'])}"
    # A twin that was fitted on another machine differs in its last digits, so its values are compared instead.
    elif own["suite_sha256"] != theirs["suite_sha256"] and not (
        is_twin and own["seeds"].keys() == theirs["seeds"].keys()
    ):
        cause = f"their suites are both called {own['batch']}, but are defined differently"
    elif own["seeds"] != theirs["seeds"]:
        name = next(name for name, seeds in own["seeds"].items() if seeds != theirs["seeds"][name])
        cause = f"their seeds are {_seed_words(own['seeds'][name])} and {_seed_words(theirs['seeds'][name])}"
    elif not math.isclose(own["tasks_checksum"], theirs["tasks_checksum"], rel_tol=1e-6):
        versions = own["generators_version"], theirs["generators_version"]
        drawn = "generators {} and {} draw".format(*versions) if versions[0] != versions[1] else "its processes drew"
        cause = f"the suite and seeds are the same, but {drawn} different values"
        cause = "their twins were fitted to different data" if is_twin else cause
    else:
        return
    raise InvalidInputError(f"The tasks of {one} are not those of {other}, so they cannot be paired: {cause}.")


def _seed_words(seeds: Sequence[int]) -> str:
    if len(seeds) > 2 and list(seeds) == list(range(seeds[0], seeds[-1] + 1)):
        return f"{seeds[0]}-{seeds[-1]}"
    return ",".join(map(str, seeds[:8])) + f",… ({len(seeds)} in all)" * (len(seeds) > 8)
