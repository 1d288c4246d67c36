"""Every kind of job in the ledger, and the function that does it."""

from collections.abc import Callable, Mapping

from stresscast_store import deletion
from stresscast_worker.context import JobContext, Outcome
from stresscast_worker.jobs import build, close, delete, estimate, forecast, references, score, study, suites, twins

JOBS: Mapping[str, Callable[[JobContext], Outcome]] = {
    "check_suite": suites.check_suite,
    "estimate": estimate.estimate,
    "build": build.build,
    "fit_twin": twins.fit_twin,
    "add_forecasters": references.add_forecasters,
    "add_shipped": references.add_shipped,
    "load_shipped": forecast.load_shipped,
    "forecast": forecast.forecast,
    "piece": forecast.forecast_piece,
    "assemble": forecast.assemble,
    "run_informed": forecast.run_informed,
    "run_model": forecast.run_model,
    "score": score.score,
    "close": close.close,
    "study": study.study,
    "delete_submission": delete.with_payload(deletion.delete_submission),
    "delete_model": delete.with_payload(deletion.delete_model),
    "delete_account": delete.delete_account,
    "delete_unused_files": delete.delete_unused_files,
    "delete_batches": delete.delete_batches,
}
