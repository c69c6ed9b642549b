"""Completion for bash, zsh and fish: commands, options and remote paths. Local paths are left to the shell.

typer's own script for bash splits `gs://b/x` at its colon, and completes no path that is not local.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import typer

from tffs import _api
from tffs._base import uri
from tffs._cli import output
from tffs._files import buckets, directories
from tffs.errors import OpError

_MOST = 500
_IMPATIENT = {"retry_deadline": 0, "timeout": 3}

# Each script hands over the line up to the cursor. A name that comes back is quoted, and never expanded.
_SCRIPTS = {
    "bash": r"""
_tffs() {
    local line=${COMP_LINE:0:COMP_POINT} word name open=
    COMPREPLY=()
    [[ ${line:0:${#line}-${#2}} == *[\'\"] ]] && open=1
    {
        IFS= read -r word
        while IFS= read -r name; do
            [[ $name == */ ]] && compopt -o nospace 2>/dev/null
            name=${name:${#word}}
            if [[ $open ]]; then
                [[ $name == *[\'\"\$\`\\!]* ]] && continue
            elif [[ $name ]]; then
                printf -v name %q "$name"
            fi
            COMPREPLY+=("$2$name")
        done
    } < <(tffs complete -- "$line" 2>/dev/null)
}
complete -o default -F _tffs tffs
""",
    "zsh": r"""
_tffs() {
    local -a names
    names=("${(@f)$(tffs complete -- "${words[1,CURRENT-1]} ${(q)${(Q)PREFIX}}" 2>/dev/null)}")
    shift names
    (( $#names )) || { _files; return }
    compadd -S '' -- ${(M)names:#*/}
    compadd -- ${names:#*/}
}
compdef _tffs tffs
""",
    "fish": r"""
complete -c tffs -a '(tffs complete -- (commandline -cp) 2>/dev/null | tail -n +2)'
""",
}


def completion(shell: Annotated[str, typer.Argument(metavar="SHELL", help="bash, zsh or fish.")]) -> None:
    """Print the script that makes a shell complete commands, options and gs:// paths."""
    if shell not in _SCRIPTS:
        raise typer.BadParameter(f"there is no completion for {shell!r}; name bash, zsh or fish")
    print(_SCRIPTS[shell].strip())


def complete(context: typer.Context, line: str) -> None:
    """For those scripts: print the line's last word, and then each thing that it may become."""
    *before, word = _words(line)
    command: Any = context.find_root().command
    for each in before[1:]:
        command = getattr(command, "commands", {}).get(each, command)
    output.line(word)
    for name in _candidates(command, word):
        if name.startswith(word) and name.isprintable():
            output.line(name)


def _words(line: str) -> list[str]:
    """As the shell splits them. The last may be empty, or in a quote that is still open."""
    for closing_quote in "", "'", '"':
        with suppress(ValueError):
            *before, last = shlex.split(f"{line}_{closing_quote}")
            return [*before, last[:-1]]
    return [""]


def _candidates(command: Any, word: str) -> list[str]:
    if word.startswith("-"):
        flags = [flag for each in command.params if not getattr(each, "hidden", False) for flag in each.opts]
        return sorted([*flags, "--help"])
    if hasattr(command, "commands"):
        return sorted(name for name, each in command.commands.items() if not each.hidden)
    if command.name == "completion":
        return sorted(_SCRIPTS)
    with suppress(OpError):
        if "://" in word:
            return sorted(_remote_paths(word))
    return []


def _remote_paths(word: str) -> Iterator[str]:
    at = _api.filesystem(_api.default._locate(word).mount.scheme, **_IMPATIENT)._locate(word)
    cut = at.path.rfind("/") + 1
    directory, start = at.to(at.path[:cut]), at.path[cut:]
    if buckets.can_list(directory):
        entries = buckets.listed(directory, project=None)
    else:
        entries = directories.starting_with(directory, start, _MOST)
    typed = word[: word.rfind("/") + 1]
    for entry in entries:
        if name := entry.path[cut:]:
            yield typed + (uri.as_directory(name) if entry.is_dir else name)
