"""What the tools share: how they name paths, and how much they may say."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ciri_core import Context, ToolError

from .lookalikes import alike, found, loose, spelt

# The kernel cuts longer results, as it does those with more characters than the model's context has tokens.
_LONGEST_RESULT = 30_000
_ROOM_FOR_NOTES = 1000
_MOST_NAMED = 5


def room(context: Context) -> int:
    """How many characters a result can hold, beside a note on how to go on."""
    longest = min(_LONGEST_RESULT, context.model.context_tokens or _LONGEST_RESULT)
    return max(longest - _ROOM_FOR_NOTES, longest // 2)


def fitting(lines: Iterable[str], characters: int) -> list[str]:
    """The first lines, as many as fit."""
    kept = []
    for line in lines:
        if (characters := characters - len(line) - 1) < 0:
            break
        kept.append(line)
    return kept


def shown(context: Context, path: Path) -> str:
    """A resolved path as the model should write it: from the current folder, if it is in the project."""
    folders = context.workspace
    return spelt(os.path.relpath(path, folders.cwd) if path.is_relative_to(folders.root) else path)


def named(context: Context, paths: Sequence[Path]) -> str:
    """A few of them, for a note."""
    names = ", ".join(shown(context, path)[-100:] for path in paths[:_MOST_NAMED])
    return f"{names} and {len(paths) - _MOST_NAMED:,} more" if len(paths) > _MOST_NAMED else names


def located(context: Context, text: str) -> Path:
    """The path that a model means. Permissions are asked for this one, and not for the one that it wrote."""
    return found(context.path(text))


def similar(context: Context, path: Path) -> str:
    """Names the paths that differ from a missing one in little more than letter case."""
    hidden, readable = context.off_limits("read"), context.workspace.readable
    near = [each for each in alike(path, loose) if each.resolve() not in hidden and readable(each.resolve())]
    names = [shown(context, each) for each in near[:_MOST_NAMED]]
    # Where they look the same, only their code points tell which is which.
    return " or ".join(name if name.isascii() else f"{name} ({name!a})" for name in names)


def existing(context: Context, text: str) -> Path:
    """The file or folder that a model names, resolved. A pipe or a device is refused, as reading it may never end."""
    path = located(context, text).resolve()
    if not path.exists():
        if (link := located(context, text)).is_symlink():
            raise ToolError(f"{text} is a link to {spelt(link.readlink())}, which does not exist.")
        if near := similar(context, path):
            raise ToolError(f"{text} does not exist. Did you mean {near}?")
        raise ToolError(f"{text} does not exist. Find the right path with glob or ls.")
    if not (path.is_file() or path.is_dir()):
        raise ToolError(f"{text} is not a regular file.")
    if not os.access(path, os.R_OK):
        raise ToolError(f"{text} cannot be read: permission denied.")
    return path


def existing_file(context: Context, text: str) -> Path:
    if (path := existing(context, text)).is_dir():
        raise ToolError(f"{text} is a folder. List it with ls.")
    return path


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
