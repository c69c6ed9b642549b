from tests.core.conftest import threads  # noqa: F401
