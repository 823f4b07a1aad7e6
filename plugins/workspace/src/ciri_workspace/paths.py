"""Finds the files that rules guard, and programs that the project cannot have supplied."""

import glob
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from ciri_core import ToolError


def matching(globs: Iterable[str]) -> list[Path]:
    """The outermost existing paths that match, with their links resolved."""
    found = {Path(os.path.realpath(name)) for pattern in globs for name in _expand(pattern)}
    return sorted(path for path in found if path.exists() and found.isdisjoint(path.parents))


def _expand(pattern: str) -> Iterable[str]:
    if "**" not in pattern:
        return glob.iglob(pattern, include_hidden=True)  # noqa: PTH207
    from wcmatch import glob as wildcards  # Its `**` follows no links.

    return wildcards.iglob(pattern, flags=wildcards.GLOBSTAR | wildcards.DOTGLOB)


def is_repository(folder: Path) -> bool:
    return (folder / ".git").is_file() or (folder / ".git/HEAD").exists()


def is_projects(program: Path, root: Path) -> bool:
    """Whether a program is the project's. In a container, the project may be the whole file system."""
    return root != root.parent and any(path.resolve().is_relative_to(root) for path in (program, program.parent))


def system_program(name: str, root: Path) -> str | None:
    folders = [entry for entry in os.get_exec_path() if Path(entry).is_absolute()]
    found = (shutil.which(name, path=folder) for folder in folders)
    return next((program for program in found if program and not is_projects(Path(program), root)), None)


def installed(name: str, root: Path) -> str:
    if not (program := system_program(name, root)):
        raise ToolError(f"{name} is not installed.")
    return program
