"""Installs the network guard in each Python process that has this directory on PYTHONPATH."""

import os
import sys

# Registered under its usual name, so that a pytest worker ends up with one guard and not two.
guard = sys.modules["tests.support.guard"] = type(sys)("tests.support.guard")
guard.__file__ = os.path.join(os.path.dirname(__file__), "__init__.py")
with open(guard.__file__, "rb") as source:
    exec(compile(source.read(), guard.__file__, "exec"), vars(guard))
guard.install(os.environ.get(guard.ALLOWED_VARIABLE, "").split())
