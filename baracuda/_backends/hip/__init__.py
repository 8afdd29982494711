"""AMD GPUs: the CUDA schedules and kernels, compiled by hiprtc and run by the HIP runtime."""
