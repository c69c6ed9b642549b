"""The conformance kit: the tests that every driver has to pass. It needs the `testing` extra.

class TestMine(DriverTests):
    @pytest.fixture
    def root(self, tmp_path):
        return f"mine://{tmp_path}"
"""

from __future__ import annotations

import pkgutil

try:
    import hypothesis as _hypothesis  # noqa: F401
    import pytest
except ImportError as error:
    raise ImportError(f"tffs.testing needs {error.name}: pip install 'tffs-vfs[testing]'", name=error.name) from error

# Without this, a failed assert in an installed package shows no values.
pytest.register_assert_rewrite(*(module.name for module in pkgutil.iter_modules(__path__, f"{__name__}.")))

from tffs.testing._suite import DriverTests  # noqa: E402

__all__ = ["DriverTests"]
