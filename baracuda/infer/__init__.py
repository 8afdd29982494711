"""Running TensorRT engines on DeviceArrays."""
