from tests.io.ways import any_method, gpu_method, method  # noqa: F401
