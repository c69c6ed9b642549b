"""Plays `docker` for the launcher: `compose up` starts the binary with the compose file's own flags."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path


def main(binary: str, state: Path, arguments: list[str]) -> None:
    if "--file" not in arguments:
        return
    project = state / arguments[arguments.index("--project-name") + 1]
    if "down" in arguments:
        os.kill(int(project.read_text()), signal.SIGKILL)
        project.unlink()
        return
    port = os.environ["TFFS_EMULATOR_PORT"]
    text = re.sub(r"\$\{TFFS_EMULATOR_PORT:-\d+\}", port, Path(arguments[arguments.index("--file") + 1]).read_text())
    flags = re.findall(r"^ +- (-\S+=\S+)$", text, re.MULTILINE)
    host, published, inner = re.search(r"- ([\d.]+):(\d+):(\d+)$", text, re.MULTILINE).groups()
    assert f"-port={inner}" in flags
    # The later flags win, and do the work of the port mapping.
    command = [binary, *flags, f"-host={host}", f"-port={published}"]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True)
    project.write_text(str(server.pid))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
