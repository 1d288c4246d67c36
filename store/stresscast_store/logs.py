"""One JSON object per log line, for the API and the workers alike."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

# The HTTP request being served, or the one that filed the job being run.
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "event": record.getMessage(),
            "request_id": request_id.get(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[0]:
            # An exception's text can quote a key, a token or an oracle value, so only its type and path are logged.
            line["error"] = record.exc_info[0].__name__
            frames = traceback.extract_tb(record.exc_info[2])
            line["frames"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return json.dumps(line)


def configure_logging() -> None:
    """Write every log record to standard error as one line of JSON."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("stresscast").setLevel(logging.INFO)
    logging.captureWarnings(True)


def log(event: str, *, failed: bool = False, **fields: object) -> None:
    """Log an event. With `failed`, the exception being handled is recorded too."""
    level = logging.ERROR if failed else logging.INFO
    logging.getLogger("stresscast").log(level, event, exc_info=failed, extra={"fields": fields})
