from tests.engine.conftest import engine, new_engine  # noqa: F401
