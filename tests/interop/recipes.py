"""The recipes of docs/recipes.md."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/recipes.md"


def recipes(*, heavy):
    """Each tool's code, by its heading."""
    part = PAGE.read_text().split("\n## Machine learning\n")[heavy]
    sections = (section.split("\n", 1) for section in part.split("\n### ")[1:])
    return {tool: "\n".join(re.findall(r"^```python\n(.*?)^```$", text, re.S | re.M)) for tool, text in sections}


def check(code, server, folder, monkeypatch):
    """A library that does not know a URL may write a local directory of that name, and read it back."""
    monkeypatch.chdir(folder)
    exec(compile(code.replace("my-bucket", server.bucket), PAGE.name, "exec"), {"__name__": "recipe"})
    assert server.names() and list(folder.iterdir()) == []
