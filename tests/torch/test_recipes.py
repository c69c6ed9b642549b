"""Run by `make test-torch`."""

import pytest

from tests.interop.recipes import check, recipes

RECIPES = recipes(heavy=True)


@pytest.fixture(scope="module", autouse=True)
def _offline(tmp_path_factory):
    """Hugging Face's libraries read these as they are imported."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("huggingface")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.mark.parametrize("tool", RECIPES)
def test_recipe(tool, server, tmp_path, monkeypatch):
    check(RECIPES[tool], server, tmp_path, monkeypatch)
