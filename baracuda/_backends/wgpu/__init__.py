"""The WebGPU back end, through the ``wgpu`` package."""
