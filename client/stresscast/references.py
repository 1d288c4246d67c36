"""The reference forecasters' own reports."""

from collections.abc import Iterable

from stresscast.adapters import Model, open_model
from stresscast.local import LocalBatch
from stresscast.local_result import LocalResult
from stresscast.report import Report
from stresscast_domain.errors import NotFoundError
from stresscast_domain.references import stem_of
from stresscast_forecasters import registry, shipped


def reference(name: str, *, seeds: Iterable[int] | None = None, loss: str | None = None) -> Report:
    """The report of a reference forecaster on `discovery`, at once and without torch.

        stresscast.evaluate(forecast).save("report.html", against=stresscast.reference("chronos-2"))

    Args:
        name: A statistical forecaster, or a neural one whose forecasts ship with Stresscast, such as "chronos-2" or
            "dlinear". `stresscast.evaluate(name)` runs any reference forecaster afresh.
        seeds: Some of the suite's own seeds, 1101 to 1110, instead of all.
        loss: The loss that the report attributes, as in `evaluate`.
    """
    batch = LocalBatch.of(shipped.SUITE, seeds)
    if registry.parse(name).reference.name not in registry.STATISTICAL_NAMES and not _find_shipped(batch, name):
        raise NotFoundError(
            f"No forecasts of {name} on these seeds ship with Stresscast, so run it with `evaluate`. Those of "
            f"{', '.join(shipped.read_shipped())} do, on seeds 1101 to 1110."
        )
    return reference_report(batch, name, progress=False).select(loss=loss)


def reference_report(batch: LocalBatch, name: str, progress: bool = True) -> Report:
    """The report of the reference forecaster with this name, which runs only if no shipped forecasts cover the batch.

    A name without settings also finds forecasts that were made with some: "dlinear" gives `dlinear@seeds=1`.
    """
    if forecaster := _find_shipped(batch, name):
        about = forecaster.description
        model = Model(
            about.name,
            forecaster,
            about.protocol,
            about.point,
            about.reduction,
            is_reference=True,
            identity={"reference": about.name, "shipped": True},
        )
        return Report(LocalResult.of(batch, model, progress=False))
    with open_model(registry.parse(name).name) as model:
        return Report(LocalResult.of(batch, model, progress))


def _find_shipped(batch: LocalBatch, name: str) -> shipped.ShippedForecaster | None:
    wanted = registry.parse(name).name
    found = shipped.shipped_for(batch.draw.tasks).items()
    return next((forecaster for own, forecaster in found if wanted in (own, stem_of(own))), None)
