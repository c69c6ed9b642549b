"""Running part of a test in another process. A limit in seconds only turns a hang into a failure."""

import contextlib
import multiprocessing
import subprocess
import sys
import textwrap
import threading
import traceback
import warnings

PATIENCE = 30


class Forked:
    """Runs `function` in a forked child. Its result comes back through `result()`."""

    def __init__(self, function):
        context = multiprocessing.get_context("fork")
        self._pipe, far = context.Pipe(duplex=False)

        def main():
            try:
                far.send((True, function()))
            except BaseException:
                far.send((False, traceback.format_exc()))

        self.process = context.Process(target=main, daemon=True)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
            self.process.start()
        far.close()

    def result(self):
        try:
            assert self._pipe.poll(PATIENCE), "the child hangs"
            returned, value = self._pipe.recv()
            assert returned, value
            self.process.join(PATIENCE)
            assert self.process.exitcode == 0
            return value
        finally:
            self.process.kill()
            self._pipe.close()


def forked(function):
    return Forked(function).result()


@contextlib.contextmanager
def held_by_another_thread(lock):
    taken, over = threading.Event(), threading.Event()

    def hold():
        with lock:
            taken.set()
            over.wait()

    thread = threading.Thread(target=hold, daemon=True)
    thread.start()
    assert taken.wait(PATIENCE)
    try:
        yield over
    finally:
        over.set()
        thread.join()


@contextlib.contextmanager
def started(source, *arguments):
    """A new interpreter, with pipes for its three streams."""
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def run(source, *arguments):
    """The output of a program that has to end well, and with nothing on stderr."""
    with started(source, *arguments) as process:
        output, complaints = process.communicate(timeout=PATIENCE)
    assert (process.returncode, complaints) == (0, ""), complaints
    return output.strip()
