"""Running a channel study."""

from contextlib import nullcontext
from typing import Any

from sqlalchemy import Connection, select, update

from stresscast_domain.errors import NotFoundError
from stresscast_store import blobs, documents
from stresscast_store.catalogue import read_catalogue
from stresscast_store.quota import check_storage, free_disk_bytes, usage
from stresscast_store.tables import studies, user_blobs
from stresscast_worker.context import JobContext, NotYet, Outcome
from stresscast_worker.jobs.forecast import uploaded_model


def study(context: JobContext) -> Outcome:
    """Run a study, and store its results and any models that it trained."""
    import stresscast_channels as channels

    identity = context.job.payload["study"]
    with context.database.snapshot() as connection:
        request = connection.execute(select(studies).where(studies.c.id == identity)).first()
        if request is None:
            raise NotFoundError("The study has been deleted.")
        # Only the `gpu` queue's workers are sure to have torch.
        may_move = context.job.queue != "gpu-study" and "gpu" in read_catalogue(connection).served
        if may_move and channels.StudySettings.from_mapping(request.settings).needs_torch:
            raise NotYet("gpu-study")
        series = _read_dataset(connection, request.dataset) if request.dataset else None

    outputs: dict[str, object] = {}

    def keep(supported: Any) -> None:
        outputs[documents.supported_key(identity, supported.horizon)] = supported.to_bytes()

    with uploaded_model(context, request.onnx_sha256) if request.onnx_sha256 else nullcontext() as model:
        options: dict[str, Any] = {
            "model": model,
            "on_model": keep,
            "progress": lambda done, total, _stage: context.report_progress(done, total),
        }
        if series:
            options |= {"filled": series.get("filled"), "notes": series["notes"], "step": series["step_seconds"]}
            options["categories"] = series.get("categories")
            result = channels.run_study(series["values"], series["names"], request.settings, **options)
        else:
            options |= {"rows": request.rows} if request.rows else {}
            result = channels.study_system(request.system, request.settings, **options)
    outputs[documents.study_key(identity)] = result.to_dict()

    def store(connection: Connection) -> None:
        size = blobs.write(connection, user_blobs, outputs)
        free = free_disk_bytes(connection, context.settings)
        check_storage(context.settings, usage(connection, request.account)[1], size, free)
        connection.execute(update(studies).where(studies.c.id == identity).values(size=studies.c.size + size))

    return Outcome(store)


def _read_dataset(connection: Connection, dataset: str) -> Any:
    if not blobs.exists(connection, user_blobs, documents.dataset_key(dataset)):
        raise NotFoundError("The study's data set has been deleted.")
    return blobs.read(connection, user_blobs, documents.dataset_key(dataset))
