"""Installs the network guard in each Python process that has this directory on PYTHONPATH."""

import os

_path = os.path.join(os.path.dirname(__file__), "__init__.py")
with open(_path, "rb") as _source:
    exec(compile(_source.read(), _path, "exec"), guard := {"__name__": __name__})
guard["install"](os.environ.get(guard["ALLOWED_VARIABLE"], "").split())
