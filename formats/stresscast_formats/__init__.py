"""Reading and writing users' files. Every reader is safe to call on untrusted bytes."""

from stresscast_formats.downloads import read_histories, read_tasks, write_histories, write_tasks
from stresscast_formats.forecasts.assembly import check_forecasts
from stresscast_formats.forecasts.reading import Upload, read_forecasts
from stresscast_formats.forecasts.writing import write_forecasts, write_sample
from stresscast_formats.limits import MAX_MODEL_BYTES
from stresscast_formats.media import MEDIA_TYPES, DownloadFormat, Format
from stresscast_formats.naming import Style
from stresscast_formats.results import escape_latex, write_csv, write_latex

__all__ = [
    "MAX_MODEL_BYTES",
    "MEDIA_TYPES",
    "DownloadFormat",
    "Format",
    "Style",
    "Upload",
    "check_forecasts",
    "escape_latex",
    "read_forecasts",
    "read_histories",
    "read_tasks",
    "write_csv",
    "write_forecasts",
    "write_histories",
    "write_latex",
    "write_sample",
    "write_tasks",
]
