"""The examples in the docs run, and their links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, *, torch=False):
    """Those that need PyTorch run under `make test-torch`."""
    found = re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)
    return [example for example in found if ("import torch\n" in example) == torch]


def run(script, folder):
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


# Each recipe stands alone, and runs in tests/interop or tests/torch.
RUNNABLE = [page for page in PAGES if examples(page) and page.name != "recipes.md"]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_examples_run(page, server, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(examples(page)).replace("my-bucket", server.bucket))
    run("example.py", tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", re.sub(r"`+[^`]*`+", "", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_quickstart_reads_in_parallel_and_then_from_the_cache(tmp_path):
    output = run(ROOT / "examples" / "quickstart.py", tmp_path)
    assert int(re.search(r"read-ahead +(\d+)", output)[1]) > 4
    assert int(re.search(r"block cache +(\d+)", output)[1]) == 0
