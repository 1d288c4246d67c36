"""Reading and writing users' files. Every reader is safe to call on untrusted bytes."""

from stresscast_formats.downloads import read_histories, read_tasks, stream_histories, stream_tasks, write_tasks
from stresscast_formats.forecasts.reading import Upload, check_scale, read_forecasts, read_some_forecasts
from stresscast_formats.forecasts.writing import stream_forecasts, stream_sample, write_forecasts
from stresscast_formats.frames import contexts_frame, read_forecast_frame
from stresscast_formats.latex import write_latex
from stresscast_formats.limits import MAX_MODEL_BYTES, Reserve
from stresscast_formats.media import MEDIA_TYPES, DownloadFormat, Format
from stresscast_formats.naming import Style
from stresscast_formats.onnx_model import check_onnx
from stresscast_formats.results import write_csv
from stresscast_formats.series.reading import read_donor, read_each_series, read_series
from stresscast_formats.truth import read_truth, write_truth

__all__ = [
    "MAX_MODEL_BYTES",
    "MEDIA_TYPES",
    "DownloadFormat",
    "Format",
    "Reserve",
    "Style",
    "Upload",
    "check_onnx",
    "check_scale",
    "contexts_frame",
    "read_donor",
    "read_each_series",
    "read_forecast_frame",
    "read_forecasts",
    "read_histories",
    "read_series",
    "read_some_forecasts",
    "read_tasks",
    "read_truth",
    "stream_forecasts",
    "stream_histories",
    "stream_sample",
    "stream_tasks",
    "write_csv",
    "write_forecasts",
    "write_latex",
    "write_tasks",
    "write_truth",
]
