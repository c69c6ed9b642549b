"""The `tffs` command. Whatever goes wrong ends here, as a line on standard error and an exit status."""

from __future__ import annotations

import os
import signal
import sys
import warnings
from collections.abc import Sequence

from tffs._cli import output

_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports a program that SIGINT or SIGPIPE ended


def main(arguments: Sequence[str] | None = None) -> int:
    # So that `kill` too discards what is half written.
    previous = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: output.complain(f"warning: {message}")
            output.prepare()
            from tffs._cli.app import run  # in here, since Ctrl-C may come during the import

            status = run(list(sys.argv[1:] if arguments is None else arguments))
            sys.stdout.flush()
            return status
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return _BROKEN_PIPE
    except Exception as error:
        output.report(error)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)
        _drop_unwritable_output()


def _drop_unwritable_output() -> None:
    """Otherwise Python would complain of it again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
