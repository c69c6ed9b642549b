"""The files that docs/plugins.md tells an author to write."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/plugins.md"


def files():
    """The code blocks whose first line names a file, joined by that name."""
    found = {}
    for text, name in re.findall(r"^```\w+\n(# (\w+\.\w+).*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE):
        found[name] = found.get(name, "") + text
    return found
