"""What the asyncio tests share."""

import asyncio
import functools

import pytest

from tffs._base import process


def on_loop(test):
    """Run a coroutine test, and fail it if the loop had an error to report."""

    @functools.wraps(test)
    def run(*args, **fixtures):
        reports = []
        with asyncio.Runner() as runner:
            runner.get_loop().set_exception_handler(lambda _, report: reports.append(report))
            runner.run(asyncio.wait_for(test(*args, **fixtures), 60))
        assert not reports

    return run


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.002)


async def idle():
    """Wait for the work that a cancelled call left behind."""
    await until(lambda: not process.current().pool.busy)


async def cancel_at(gate, call):
    """Cancel `call` while `gate` holds its request, then let the request go and the work end."""
    task = asyncio.create_task(call)
    await until(lambda: gate.fired)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    gate.release()
    await until(lambda: gate.served)
    await idle()
