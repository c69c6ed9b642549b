"""Runs a command of your own against the benchmark's server, and prints its traffic. Every bucket exists."""

import argparse
import os
import subprocess
import sys
from dataclasses import fields, replace

from benchmarks import server
from benchmarks.link import Link
from benchmarks.rows import ROWS


def main() -> int:
    epilog = "benchmarks/link.py describes the link's settings. Rates are in MB/s."
    parser = argparse.ArgumentParser("python -m benchmarks.server", description=__doc__, epilog=epilog)
    parser.add_argument("--row", choices=ROWS, metavar="ROW", help="take its link, and put its files in gs://bench/")
    for field in fields(Link):
        option = f"--{field.name.replace('_', '-')}"
        parser.add_argument(option, type=field.type, metavar="N", help=f"default: {field.default}, or the row's")
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="put -- before it")
    arguments = parser.parse_args()
    row = ROWS.get(arguments.row)
    chosen = {field.name: value for field in fields(Link) if (value := getattr(arguments, field.name)) is not None}
    with server.running() as running:
        if row:
            running.add("bench", row.dataset.blobs())
        running.set_link(replace(row.link if row else Link(), **chosen))
        status = subprocess.call(arguments.command, env=os.environ | running.environment)
        print(", ".join(f"{name} {count:,}" for name, count in running.traffic().items()), file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
