"""Running trained models on DeviceArrays: TensorRT engines on a GPU, and ONNX files on a GPU or the CPU."""

from baracuda.infer._model import Model, build, load
from baracuda.infer._signature import Range, TensorInfo

__all__ = ["Model", "Range", "TensorInfo", "build", "load"]
