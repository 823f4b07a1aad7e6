"""Finds the files that rules guard, and programs that the project cannot have supplied."""

import glob
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from ciri_core import App, Context, ToolError


def matching(globs: Iterable[str]) -> list[Path]:
    """The outermost existing paths that match, with their links resolved."""
    found = {Path(os.path.realpath(name)) for pattern in globs for name in _expand(pattern)}
    return sorted(path for path in found if os.access(path, os.F_OK) and found.isdisjoint(path.parents))


def _expand(pattern: str) -> Iterable[str]:
    if "**" not in pattern:
        return glob.iglob(pattern, include_hidden=True)  # noqa: PTH207
    from wcmatch import glob as wildcards  # Its `**` follows no links.

    return wildcards.iglob(pattern, flags=wildcards.GLOBSTAR | wildcards.DOTGLOB)


def is_repository(folder: Path) -> bool:
    return (folder / ".git").is_file() or (folder / ".git/HEAD").exists()


def repository_of(folder: Path) -> Path | None:
    return next(filter(is_repository, (folder, *folder.parents)), None)


def is_projects(program: Path, source: App | Context) -> bool:
    """Whether a program is the project's, or its copy's. In a container, the project may be the whole file system."""
    trees = (source.folders,) if isinstance(source, App) else (source.app.folders, source.workspace)
    roots = [tree.root for tree in trees if tree.root != tree.root.parent]
    return any(path.resolve().is_relative_to(root) for path in (program, program.parent) for root in roots)


def system_program(name: str, source: App | Context) -> str | None:
    folders = [entry for entry in os.get_exec_path() if Path(entry).is_absolute()]
    found = (shutil.which(name, path=folder) for folder in folders)
    return next((program for program in found if program and not is_projects(Path(program), source)), None)


def installed(name: str, context: Context) -> str:
    if not (program := system_program(name, context)):
        raise ToolError(f"{name} is not installed.")
    return program
