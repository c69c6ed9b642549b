import pytest

from tests.interop.recipes import check, recipes

RECIPES = recipes(heavy=False)


@pytest.mark.parametrize("tool", RECIPES)
def test_recipe(tool, server, tmp_path, monkeypatch):
    check(RECIPES[tool], server, tmp_path, monkeypatch)
