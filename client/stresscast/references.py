"""The reference forecasters' own reports."""

from stresscast.adapters import open_model
from stresscast.local import LocalBatch
from stresscast.local_result import LocalResult
from stresscast.report import Report
from stresscast_forecasters import registry


def reference_report(batch: LocalBatch, name: str, progress: bool = True) -> Report:
    """The report of the reference forecaster with this name, on a batch of this process."""
    with open_model(registry.parse(name).name) as model:
        return Report(LocalResult(batch, model, batch.forecast(model, progress)))
