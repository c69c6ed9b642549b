"""Put real files into an emulated bucket, read them back in parallel, and read them again from the block cache."""

import hashlib
import io
import sysconfig
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tffs
from tffs._emulator import running

MIB = 1 << 20
ARCHIVE = "gs://quickstart/stdlib.tar"


@contextmanager
def step(title: str) -> Iterator[None]:
    before, started = tffs.stats(), time.perf_counter()
    yield
    used = {name: count - before[name] for name, count in tffs.stats().items()}
    moved = (used["bytes_read"] + used["bytes_written"]) / MIB
    seconds = time.perf_counter() - started
    print(f"  {title:<52}{used['requests']:>8}{moved:>9.1f}{seconds:>9.2f}", flush=True)


def digest_of(url: str) -> str:
    digest = hashlib.sha256()
    with tffs.open(url, "rb") as file:
        while piece := file.read(MIB):
            digest.update(piece)
    return digest.hexdigest()


def main() -> None:
    library = Path(sysconfig.get_path("stdlib"))
    modules = sorted(library.glob("*.py"))
    urls = [f"gs://quickstart/modules/{module.name}" for module in modules]
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for source in sorted(library.rglob("*.py")):
            if "site-packages" not in source.parts and packed.tell() < 48 * MIB:
                archive.add(source, source.relative_to(library).as_posix())
    expected = hashlib.sha256(packed.getvalue()).hexdigest()

    with running() as emulator:
        emulator.create_bucket("quickstart")
        tffs.configure("gs", endpoint=emulator.endpoint, anonymous=True, stat_ttl=60)
        print(f"\nfake-gcs-server is at {emulator.endpoint} ({emulator.route}).")
        print(f"The files are Python's standard library: {len(modules)} modules, and a tar of it all.\n")
        print(f"  {'':<52}{'requests':>8}{'MiB':>9}{'seconds':>9}")
        with step(f"write {ARCHIVE}"), tffs.open(ARCHIVE, "wb") as file:
            file.write(packed.getbuffer())
        with step("read it, through parallel read-ahead"):
            first = digest_of(ARCHIVE)
        with step("read it again, from the block cache"):
            second = digest_of(ARCHIVE)
        with step(f"copy {len(modules)} modules to gs://quickstart/modules/"):
            for module, url in zip(modules, urls, strict=True):
                tffs.copy(module, url)
        with step("glob them, and read them in parallel"):
            contents = list(tffs.read_many(tffs.glob("gs://quickstart/modules/*.py")))

    if not (first == second == expected and contents == [module.read_bytes() for module in modules]):
        raise SystemExit("\nThe bytes that came back differ from those that were written.")
    print("\nEvery byte came back as it was written.")


if __name__ == "__main__":
    main()
