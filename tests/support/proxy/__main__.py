"""Runs the rule keeper as a process: `python -m tests.support.proxy --upstream URL --port P`."""

import argparse
import contextlib
import signal

from tests.support.proxy.front import Proxy


def main() -> None:
    parser = argparse.ArgumentParser(description="Keep real GCS's rules in front of fake-gcs-server.")
    parser.add_argument("--upstream", required=True, metavar="URL", help="the emulator, which others may use too")
    parser.add_argument("--port", type=int, default=0, help="default: a free one; the endpoint is printed")
    parser.add_argument(
        "--hold-from",
        type=int,
        metavar="BYTES",
        help="keep objects of this size and more in the proxy, since the emulator takes seconds to store them",
    )
    options = parser.parse_args()
    with Proxy(options.upstream, port=options.port, shared=True, logged=False, hold_from=options.hold_from) as proxy:
        print(proxy.endpoint, flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            signal.pause()


if __name__ == "__main__":
    main()
