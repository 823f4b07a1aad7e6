"""Gives a copy of a tree a repository of its own, so that nothing done in it reaches the user's."""

import os
import shutil
from pathlib import Path

from .git import git, make_git_folder, repository_path, try_git
from .listing import DEPENDENCIES

# The copies have the originals' times, so git need not read them all to see that they are the same.
_SETTINGS = "[core]\nrepositoryformatversion = 1\ncheckStat = minimal\ntrustctime = false\n"
# The original's settings that say how objects are named, and how a file compares with its object.
_FORMAT = r"^(extensions\.objectformat|core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode))$"
_FILTERS = r"^filter\."


def make_repository(origin: Path, root: Path, place: Path) -> None:
    """It borrows the original's objects. Both folders lie at `place` in their repositories."""
    origin_top, top = (each.parents[len(place.parts) - 1] if place.parts else each for each in (origin, root))
    if not (origin_top / ".git").exists() or not (objects := repository_path(origin, "objects")):
        return
    make_git_folder(folder := top / ".git")
    (folder / "objects/info/alternates").write_bytes(bytes(objects))
    (folder / "config").write_text(_SETTINGS)
    _copy_settings(origin, folder, _FORMAT)
    (folder / "packed-refs").write_bytes(git("for-each-ref", "--format=%(objectname) %(refname)", cwd=origin))
    for name in ("HEAD", "index", "shallow", "info/exclude", "info/attributes"):
        if (file := repository_path(origin, name)) and file.is_file():
            for part in (file, *(file.parent.glob("sharedindex.*") if name == "index" else ())):
                shutil.copy2(part, (folder / name).with_name(part.name))
    with (folder / "info/exclude").open("a") as exclude:  # A pattern such as `.venv/` does not match a link.
        exclude.writelines(f"\n{name}" for name in sorted(DEPENDENCIES))
    if place.parts:  # The rest of the repository is not copied, and must not seem deleted.
        rest = git("ls-files", "-z", "--", f":(exclude,literal){place}", cwd=top)
        try_git("update-index", "--skip-worktree", "-z", "--stdin", cwd=top, given=rest)
    _copy_settings(origin, folder, _FILTERS)  # Last, so that nothing here runs them.


def _copy_settings(origin: Path, folder: Path, pattern: str) -> None:
    found = try_git("config", "--local", "--includes", "-z", "--get-regexp", pattern, cwd=origin)[1]
    for setting in filter(None, os.fsdecode(found).split("\0")):
        key, has_value, value = setting.partition("\n")
        git("config", "--file", folder / "config", "--", key, value if has_value else "true", cwd=folder)
