"""Proves that a simple command changes nothing, and reads only what may be read in every mode."""

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

from ciri_core import Context

from .paths import is_projects, is_repository, matching, system_program
from .programs import Reading, reading
from .shell import Command, Word

GUARDED_GIT = Path(__file__).with_name("guarded-git.sh")
_MOST_MATCHES = 2000


def expanded(word: Word, place: Path) -> list[str] | None:
    """The arguments that bash makes of a word in this folder, if that can be known."""
    if word.value is None or word.pattern is None:
        return None if word.value is None else [word.value]
    # Before version 5.2, `.*` matches `..` too. And a walk of the whole disk would take long.
    if re.search(r"(^|/)\.+\*|\*.*/\.\.(/|$)", word.pattern) or word.pattern.count("*/") > 4:
        return None
    matches = sorted(islice(glob.iglob(word.pattern, root_dir=place), _MOST_MATCHES))  # noqa: PTH207
    return None if len(matches) == _MOST_MATCHES else matches or [word.value]


class Prover:
    def __init__(self, context: Context) -> None:
        self._app, self._folders = context.app, context.workspace
        self._off_limits = context.off_limits("read")

    def harmless(self, command: Command, place: Path, *, masked: bool) -> bool:
        """`masked` says that it will run in a sandbox which hides what is off limits."""
        words = [expanded(word, place) for word in command.words]
        if command.assigns or not words or None in words or command.words[0].pattern:
            return False
        program, *arguments = (argument for word in words for argument in word or ())
        # The order of a glob's matches is the locale's, so each must pass in any position.
        matches = [m for word, ms in zip(command.words, words, strict=True) if ms != [word.value] for m in ms or ()]
        if any(match.startswith("-") or not self._readable(place / match) for match in matches):
            return False
        if program == "cd":
            return len(arguments) == 1 and self._readable(place / arguments[0])
        if not (read := reading(program, arguments)) or self._shadowed(program, place):
            return False
        if read.repository is not None:
            place = (place / read.repository).resolve()
            if command.words[0].text != "git" or not self._repository_readable(place, read):
                return False
        # A file's name must not become sed's script or printf's format.
        if matches and program in ("sed", "printf") and next(a for a in arguments if a[:1] != "-") in matches:
            return False
        paths = [place / name for name in (*read.paths, *matches) if name not in ("-", "/dev/null")]
        return all(
            self._readable(path)
            and not (read.files_only and os.path.isdir(path))  # noqa: PTH112
            and not (read.recursive and self._holds_secrets(Path(os.path.realpath(path)), masked))
            for path in paths
        )

    def _readable(self, path: Path) -> bool:
        resolved = Path(os.path.realpath(path))
        return self._folders.readable(resolved) and resolved not in self._off_limits

    def _holds_secrets(self, folder: Path, masked: bool) -> bool:
        if folder == self._folders.core:
            return True
        return not masked and any(path.is_relative_to(folder) for path in self._secrets)

    @cached_property
    def _secrets(self) -> list[Path]:
        return matching(self._off_limits.globs)

    def _shadowed(self, program: str, place: Path) -> bool:
        """Whether the PATH finds a file of the project under this name."""
        found = shutil.which(program, path=os.pathsep.join(str(place / entry) for entry in os.get_exec_path()))
        return bool(found and is_projects(Path(found), self._folders.root))

    def _repository_readable(self, place: Path, read: Reading) -> bool:
        top = next((folder for folder in (place, *place.parents) if is_repository(folder)), None)
        if not self._readable(place) or (top and Path.home().resolve().is_relative_to(top)):
            return False
        if not (top and read.shows_content):
            return True
        # Masks do not reach into history.
        secrets = [f":(literal){path}" for path in self._secrets if path.is_relative_to(top)]
        return not secrets or not self._tracked(top, secrets)

    def _tracked(self, top: Path, paths: Sequence[str]) -> bool:
        if not (bash := system_program("bash", self._folders.root)) or len(paths) > _MOST_MATCHES:
            return True
        command = [bash, str(GUARDED_GIT), "ls-files", "--", *paths]
        try:
            listed = subprocess.run(command, cwd=top, env=self._app.command_env(), capture_output=True, timeout=2)
        except subprocess.TimeoutExpired:
            return True
        return bool(listed.returncode or listed.stdout)
