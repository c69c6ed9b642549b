"""A user who makes random calls through random adapters, and a dict that says what the store must then hold."""

import asyncio
import contextlib
import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.faults.helpers import CHUNK
from tests.promises.adapters import Command, Gfile, having
from tests.promises.interrupts import cancelled_at, interrupted_at
from tests.support.faults import Cut, Flip, LostReply, Reset, Status
from tffs import errors

DIRECTORIES = ["a", "ab", "c d"]
NAMES = [f"{directory}/{name}" for directory in DIRECTORIES for name in ("x", "y #%41+")]
SIZES = [0, 1, 300, 300, 300, 5000, 5000, 20_000, 20_000, CHUNK + 300]
PASSING = [
    *(Reset, LostReply, lambda: Cut(40)),
    *(lambda: Status(429), lambda: Status(503), lambda: Status(503, applied=True)),
]
LOOKING = {"read", "read_range", "read_many", "size", "exists", "isdir", "listdir", "walk", "glob"}
ON_DISK = ...  # an argument that stands for a new local file
PART = ".tffs-part-"


@dataclass
class Step:
    """One call of an adapter. In `arguments`, a str is a name in the user's directory."""

    call: str
    arguments: tuple
    returns: object = None
    raises: type | tuple | None = None
    changes: dict[str, bytes | None] = field(default_factory=dict)  # None for a file that goes
    moves: dict[str, str] = field(default_factory=dict)


@dataclass
class Opened:
    adapter: object
    file: object
    name: str
    data: bytes  # what a reader must give, or what a writer has taken
    version: str | None = None


class User:
    """Works in a directory of its own, so that several can share a process and a bucket."""

    def __init__(self, server, seed, disk, tally, *, stride, main_thread):
        self.server, self.seed, self.disk, self.tally = server, seed, disk, tally
        self.stride, self.main_thread = stride, main_thread
        self.random = random.Random(seed)
        self.history: list[str] = []
        self.files: dict[str, bytes] = {}
        self.readers: list[Opened] = []
        self.writers: list[Opened] = []
        self.left_behind: list[Callable[[], None]] = []
        self._stored: dict[tuple[str, str], bytes] = {}
        self._numbers = itertools.count()
        self.top = f"{seed}.{next(self._numbers)}/"

    def run(self, count):
        rules = {self.plain: 8, self.with_passing_faults: 5, self.with_a_refusal: 4, self.use_an_open_file: 8}
        if self.main_thread:  # only it gets signals
            rules |= {self.with_interrupts: 3, self.interrupt_a_reader: 0.5, self.interrupt_a_writer: 0.5}
        try:
            for rule in self.random.choices(list(rules), list(rules.values()), k=count):
                rule()
                self.check()
            self.close_all()
            for check in [self.check, *self.left_behind]:
                check()
        except BaseException as error:
            error.add_note("\n  ".join([f"The last steps of user {self.seed}:", *self.history[-15:]]))
            raise

    # What a call must do.

    def choose_step(self):
        pick, files = self.random.choice, self.files
        name = pick(sorted(files) if files and self.random.random() < 0.85 else NAMES)
        other = pick([each for each in NAMES if each != name])
        directory, elsewhere = name.partition("/")[0], pick(DIRECTORIES)
        inside = sorted(each for each in files if each.startswith(f"{directory}/"))
        old, new = files.get(name), self.noise()
        steps = [
            Step("write", (other, new), changes={other: new}),
            Step("write", (name, new), changes={name: new}),
            Step("append", (name, new), changes={name: (old or b"") + new}),
            Step("copy", (ON_DISK, other), changes={other: new}),
            Step("create", (other, new), **self.unless_it_exists(other, new)),
            Step("exists", (other,), other in files),
            Step("isdir", (elsewhere,), any(each.startswith(f"{elsewhere}/") for each in files)),
        ]
        if old is None:
            missing = [Step(call, (name,), raises=FileNotFoundError) for call in ("read", "size", "remove")]
            return pick([*steps, *missing, Step("rename", (name, other), raises=FileNotFoundError)])
        start = self.random.randint(0, len(old))
        stop = start + pick(SIZES)
        steps += [
            *[Step("read", (name,), old)] * 2,
            Step("read_range", (name, start, stop), old[start:stop]),
            Step("read_many", (inside,), b"".join(files[each] for each in inside)),
            Step("size", (name,), len(old)),
            Step("listdir", (directory,), [each.partition("/")[2] for each in inside]),
            Step("walk", (directory,), inside),
            Step("glob", (directory, Literal("*")), inside),
            Step("replace", (name, new, Version(name)), changes={name: new}),
            Step("replace", (name, new, Literal("1")), raises=errors.FileChangedError),
            Step("copy", (name, other), changes={other: old}),
            Step("copy", (name, ON_DISK), old),
            Step("copy_new", (name, other), **self.unless_it_exists(other, old)),
            Step("rename", (name, other), changes={name: None, other: old}, moves={name: other}),
            Step("remove", (name,), changes={name: None}),
            Step("rmtree", (directory,), changes=dict.fromkeys(inside)),
        ]
        # The adapters differ on purpose over a directory that is there already.
        if not any(each.startswith(f"{elsewhere}/") for each in files):
            moves = {each: elsewhere + each.removeprefix(directory) for each in inside}
            copies = {target: files[source] for source, target in moves.items()}
            steps += [
                Step("copytree", (directory, elsewhere), changes=copies),
                Step("rename", (directory, elsewhere), changes=copies | dict.fromkeys(inside), moves=moves),
            ] * 2
        return pick(steps)

    def unless_it_exists(self, name, data):
        return {"raises": FileExistsError} if name in self.files else {"changes": {name: data}}

    def choose(self, rule):
        step = self.choose_step()
        adapter = self.choose_adapter(step.call)
        shown = [f"<{len(each)} bytes>" if isinstance(each, bytes) else each for each in step.arguments]
        self.note(rule, adapter, step.call, *shown)
        return adapter, step

    def choose_adapter(self, *calls):
        return self.random.choice([kind for kind in having(*calls) if self.main_thread or kind is not Command])()

    def attempt(self, adapter, step, during=contextlib.nullcontext):
        """Make the call. It either has the outcome that `step` describes, which the model takes over, or raises."""
        local = self.disk / f"{self.seed}-{next(self._numbers)}"
        if ON_DISK in step.arguments:
            local.write_bytes(next(iter(step.changes.values()), b"old"))
        downloads = step.arguments[-1] is ON_DISK
        arguments = [str(local) if each is ON_DISK else self.spell(each) for each in step.arguments]
        try:
            with during():
                result = getattr(adapter, step.call)(*arguments)
        except BaseException as error:
            assert not downloads or local.read_bytes() in (b"old", step.returns), "it left a part of the file"
            if step.raises and isinstance(error, step.raises):
                return
            raise
        assert step.raises is None, f"it did not raise {step.raises}"
        if downloads:
            result = local.read_bytes()
        elif step.call in ("walk", "glob"):
            result = [url.removeprefix(self.server.url(self.top)) for url in result]
        assert same(result, step.returns), f"it gave {brief(result)}, and not {brief(step.returns)}"
        self.files = after(self.files, step)

    def spell(self, argument):
        match argument:
            case Version():
                return self.version(argument)
            case Literal():
                return str(argument)
            case str():
                return self.server.url(self.top + argument)
            case list():
                return list(map(self.spell, argument))
        return argument

    # The rules.

    def plain(self):
        self.attempt(*self.choose("plain"))

    def with_passing_faults(self):
        """They must not show. Only a refused write cannot tell whether an earlier try had been applied."""
        adapter, step = self.choose("with passing faults")
        if step.raises:
            step.raises = step.raises, errors.OutcomeUnknownError
        with self.striking() as strike:
            for nth in self.random.sample(range(1, 5), 2):
                strike(self.random.choice(PASSING)(), nth=nth)
            self.attempt(adapter, step)

    def with_a_refusal(self):
        """The call may raise. Then each file is as it was or as it should be, and stays so."""
        adapter, step = self.choose("with a refusal")
        in_use = {self.top + each.name for each in (*self.readers, *self.writers)}  # they send requests unasked
        with self.striking(spared=in_use) as strike:
            uploads = step.call in ("write", "create", "append", "replace") or step.arguments[0] is ON_DISK
            if uploads and self.random.random() < 0.6:
                fault, excuse = strike(Flip("request"), kind=("upload", "chunk")), errors.DataLossError
            else:
                fault, excuse = strike(Status(400), nth=self.random.randint(1, 3)), errors.InvalidArgumentError
            try:
                self.attempt(adapter, step)
            except excuse:
                assert fault.fired
                self.tally["errors"] += 1
                self.files = self.check_partly_done(self.top, self.files, adapter, step)

    def with_interrupts(self):
        """Interrupt one call at point after point, until it gets through."""
        self.close_all()
        adapter, step = self.choose("with interrupts")
        for point in self.points(adapter):
            with self.striking() as strike, self.interruptible(adapter, point, strike) as during:
                self.attempt(adapter, step, during)
                return
            if step.call not in LOOKING:
                self.leave_behind(adapter, step)

    def use_an_open_file(self):
        choices = [self.open_reader] * (len(self.readers) < 2 and bool(self.files))
        choices += [self.open_writer] * (len(self.writers) < 2)
        choices += [self.read_on] * 2 * len(self.readers) + [self.write_on, self.end_writer] * len(self.writers)
        self.random.choice(choices)()

    def open_reader(self):
        adapter, name = self.choose_adapter("open"), self.random.choice(sorted(self.files))
        self.note("open a reader", adapter, name)
        file = adapter.open(self.spell(name), "rb")
        assert file.read(1) == self.files[name][:1]  # from here on it may not change its version
        self.readers.append(Opened(adapter, file, name, self.files[name], self.version(name)))

    def read_on(self):
        reader = self.readers.pop(self.random.randrange(len(self.readers)))
        start, count = self.random.randint(0, len(reader.data)), self.random.choice(SIZES)
        self.note("read on", reader.adapter, reader.name, start, count)
        try:
            reader.file.seek(start)
            assert same(reader.file.read(count), reader.data[start : start + count])
        except errors.FileChangedError:
            assert self.version(reader.name) != reader.version
        else:
            if self.random.random() < 0.7:
                self.readers.append(reader)
                return
        reader.file.close()

    def open_writer(self):
        adapter, name = self.choose_adapter("open"), self.random.choice(NAMES)
        self.note("open a writer", adapter, name)
        self.writers.append(Opened(adapter, adapter.open(self.spell(name), "wb"), name, b""))

    def write_on(self):
        writer, data = self.random.choice(self.writers), self.noise()
        self.note("write on", writer.adapter, writer.name, len(data))
        writer.file.write(data)
        writer.data += data

    def end_writer(self):
        writer = self.writers.pop(self.random.randrange(len(self.writers)))
        ending = self.random.choice([each for each in ("close", "abort", "sync") if each not in writer.adapter.lacks])
        self.note(ending, writer.adapter, writer.name)
        if ending == "abort":
            with contextlib.suppress(KeyError), writer.file:
                if self.random.random() < 0.5:
                    raise KeyError
                writer.adapter.abort(writer.file)
            return
        if ending == "sync":
            writer.file.write(b"synced")
            writer.adapter.sync(writer.file)
            self.files[writer.name] = writer.data + b"synced"
            self.check()
            writer.file.write(b"more")
            writer.data += b"syncedmore"
        writer.file.close()
        self.files[writer.name] = writer.data

    def interrupt_a_reader(self):
        """After a seek it reads on rightly."""
        adapter, data = self.choose_adapter("open"), self.random.randbytes(100_000)
        self.note("interrupt a reader", adapter)
        for point in self.points(adapter):
            name = f"{self.seed}-{next(self._numbers)}"
            self.server.put(name, data)
            with adapter.open(self.server.url(name), "rb") as file, self.striking(name) as strike:
                assert file.read(10) == data[:10]
                with self.interruptible(adapter, point, strike) as during, during():
                    assert same(file.read(90_000), data[10:90_010])
                    return
                file.seek(5)
                assert same(file.read(), data[5:])

    def interrupt_a_writer(self):
        """Then `close` raises and publishes nothing, or publishes the first write once and a start of the second."""
        adapter = self.choose_adapter("open")
        first, second = self.random.randbytes(1000), self.random.randbytes(600_000)
        self.note("interrupt a writer", adapter)
        for point in self.points(adapter):
            name, whole = f"{self.seed}-{next(self._numbers)}", False
            file = adapter.open(self.server.url(name), "wb")
            file.write(first)
            with self.striking(name) as strike, self.interruptible(adapter, point, strike) as during, during():
                file.write(second)
                whole = True
            try:
                file.close()
            except (OSError, ValueError):
                assert not whole and self.server.get(name) is None
                continue
            stored = self.server.get(name) or b""
            assert same(stored, (first + second)[: None if whole else max(len(stored), len(first))]), brief(stored)
            if whole:
                return

    # Faults and interrupts.

    @contextlib.contextmanager
    def striking(self, prefix=None, spared=()):
        """Yield a function that sets a fault for this block and for this user's requests alone."""
        prefix, faults, over = prefix or self.top, [], []

        def is_mine(record):
            names = [each.name or "" for each in (record, *record.parts)]
            is_cleanup = record.kind in ("delete", "batch") and any(PART in name for name in names)
            is_spared = over or is_cleanup or record.name in spared
            return not is_spared and any(name.startswith(prefix) for name in names)

        def strike(fault, **which):
            faults.append(fault)
            return self.server.faults.add(fault, where=is_mine, **which)

        try:
            yield strike
        finally:
            over.append(True)
            self.tally["faults"] += sum(fault.fired for fault in faults)

    def points(self, adapter):
        stride = 1 if hasattr(adapter, "task") else self.stride
        return itertools.count(self.random.randrange(stride), stride)

    @contextlib.contextmanager
    def interruptible(self, adapter, point, strike):
        """Yield a context manager that interrupts at `point`, and end the block quietly if that happens."""
        places = []

        @contextlib.contextmanager
        def during():
            with cancelled_at(point, adapter, strike) if hasattr(adapter, "task") else interrupted_at(point) as reached:
                places.append(reached)
                yield

        self.history.append(f"  at point {point}")
        try:
            yield during
        except (KeyboardInterrupt, asyncio.CancelledError):
            if not any(places):
                raise  # a real Ctrl-C
            self.tally["interrupts"] += 1
        finally:
            self.history[-1] += f": {places}"

    def leave_behind(self, adapter, step):
        """An interrupted change may still be applied. So watch its directory, and go on in a copy of the old state."""
        top, files = self.top, dict(self.files)
        self.left_behind.append(lambda: self.check_partly_done(top, files, adapter, step, interrupted=True))
        self.left_behind[-1]()
        self.top = f"{self.seed}.{next(self._numbers)}/"
        for name, data in files.items():
            self.server.put(self.top + name, data)

    # Comparing the store with the model.

    def check(self):
        stored = self.stored(self.top)
        assert same(stored, self.files), f"the store holds {brief(stored)}, and not {brief(self.files)}"

    def check_partly_done(self, top, before, adapter, step, *, interrupted=False):
        stored, done = self.stored(top), after(before, step)
        for name in stored.keys() | before.keys():
            data, old, new = stored.get(name), before.get(name), done.get(name)
            if interrupted and PART in name:
                continue
            if interrupted and isinstance(adapter, Gfile) and step.call in ("write", "append") and name in step.changes:
                kept = old if step.call == "append" and old else b""  # a GFile publishes however its block ends
                if data is not None and data.startswith(kept) and new.startswith(data):
                    continue
            assert same(data, old) or same(data, new), f"{name} in {top} is {brief(data)}"
        for source, target in step.moves.items():  # looked up afresh and in this order, as the move may be under way
            if self.server.resource(top + source) is None:
                assert same(self.server.get(top + target), before[source]), f"{source} in {top} is lost"
        return stored

    def stored(self, top):
        found = {}
        for name in [each for each in self.server.names() if each.startswith(top)]:
            key = name, (self.server.resource(name) or {}).get("generation")
            if key not in self._stored:
                self._stored[key] = self.server.get(name)
            found[name.removeprefix(top)] = self._stored[key]
        return found

    def version(self, name):
        return (self.server.resource(self.top + name) or {}).get("generation")

    def close_all(self):
        while self.writers:
            self.end_writer()
        while self.readers:
            self.readers.pop().file.close()

    def noise(self):
        return self.random.randbytes(self.random.choice(SIZES))

    def note(self, rule, adapter, *details):
        self.tally[adapter.name] += 1
        self.history.append(f"{rule}: {adapter.name} {' '.join(map(repr, details))} in {self.top}")


class Literal(str):
    """An argument that is passed as it is."""


class Version(str):
    """An argument that stands for the current version of this name."""


def after(files, step):
    return {name: data for name, data in (files | step.changes).items() if data is not None}


def same(first, second):
    """Keeps pytest from printing and comparing megabytes."""
    return first == second


def brief(value):
    if isinstance(value, dict):
        return {name: brief(data) for name, data in sorted(value.items())}
    return f"<{len(value)} bytes: {value[:6].hex()}>" if isinstance(value, bytes) else repr(value)
