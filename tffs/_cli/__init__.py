"""The `tffs` command. Whatever goes wrong ends here, as a line on standard error and an exit status."""

from __future__ import annotations

import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress

from tffs._cli import output, standard

_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports a program that SIGINT or SIGPIPE ended


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        standard.leave_ascii_locale()
    # So that `kill` too discards what is half written.
    previous = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: output.complain(f"warning: {message}")
            standard.prepare()
            from tffs._cli.app import run  # in here, since Ctrl-C may come during the import

            status = run(list(sys.argv[1:] if arguments is None else arguments))
            sys.stdout.flush()
            return status
    except KeyboardInterrupt:
        standard.drop_unwritten()
        return _INTERRUPTED
    except SystemExit:
        standard.drop_unwritten()
        raise
    except BrokenPipeError:
        return _BROKEN_PIPE
    except Exception as error:
        output.report(error)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)
        with suppress(OSError, KeyboardInterrupt):  # the status is that of an earlier failure
            sys.stdout.flush()
