"""Running a user's ONNX model in a process of its own. docs/submitting.md gives the signature."""

from stresscast_forecasters.uploaded.export import export_onnx
from stresscast_forecasters.uploaded.failures import ModelFailedError
from stresscast_forecasters.uploaded.forecaster import OnnxForecaster

__all__ = ["ModelFailedError", "OnnxForecaster", "export_onnx"]
