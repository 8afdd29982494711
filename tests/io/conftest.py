from tests.io.ways import any_method, gpu_method, method, tmp_path  # noqa: F401
