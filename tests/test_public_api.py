"""What is public stays. After adding to it, renew the list with `python -m tests.test_public_api`."""

import dataclasses
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import typer.main

import tffs
from tffs._cli.app import _app

PINNED = Path(__file__).with_name("public_api.txt")
MODULES = [
    *("tffs", "tffs.aio", "tffs.errors", "tffs.fsspec", "tffs.gfile", "tffs.plugin", "tffs.testing"),
    *("tffs_fsspec", "tffs_gcs", "tffs_local", "tffs_ram"),
]


def signature(function):
    """Names, kinds and defaults. Annotations may be refined without breaking anyone."""
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    return re.sub(r"<[^>]*>", "...", str(inspect.Signature(parameters)))


def is_ours(kind):
    return kind.__module__.startswith("tffs")


def members(name, kind):
    bases = [
        base.__name__ for base in kind.__mro__[1:] if issubclass(kind, OSError) and base.__name__.endswith("Error")
    ]
    yield f"class {name}({', '.join(bases)})"
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind))
        return
    inherits = not (bases or name.startswith("tffs_"))  # an error's or a driver's are listed under its base
    for member in {member for base in (kind.__mro__ if inherits else [kind]) if is_ours(base) for member in vars(base)}:
        built = member == "__init__" and not getattr(kind, "_is_protocol", False)
        if built or not (member.startswith(("_", "test_")) or name.startswith("tffs_")):
            value = getattr(kind, member)
            yield f"{name}.{member}{signature(value) if inspect.isfunction(value) else ''}"


def lines():
    for module in map(importlib.import_module, MODULES):
        for short in module.__all__:
            name, value = f"{module.__name__}.{short}", getattr(module, short)
            if inspect.isclass(value):
                yield from members(name, value)
            else:
                yield name + (signature(value) if callable(value) else "")
    commands = list(typer.main.get_command(_app).commands.items())
    for name, command in commands:
        commands += [(f"{name} {inner}", each) for inner, each in getattr(command, "commands", {}).items()]
        yield f"$ tffs {name}"
        yield from (f"$ tffs {name} {flag}" for each in command.params for flag in each.opts if flag.startswith("-"))


def test_names_and_signatures_are_as_pinned():
    assert sorted(lines()) == PINNED.read_text().splitlines()


def test_the_fronts_show_nothing_else():
    for module in map(importlib.import_module, ["tffs.aio", "tffs.fsspec", "tffs.gfile", "tffs_fsspec"]):
        assert [name for name in dir(module) if name[0].isalpha()] == sorted(module.__all__)


def test_every_other_module_is_private():
    names = [module.name for module in pkgutil.walk_packages(tffs.__path__, "tffs.")]
    assert sorted(name for name in names if "._" not in name) == sorted(MODULES[1:7])


if __name__ == "__main__":
    PINNED.write_text("\n".join(sorted(lines())) + "\n")
