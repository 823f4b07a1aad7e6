"""What a sandboxed command sees of the file system."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from ciri_core import ToolError, Workspace

from .guards import GUARDED_GIT
from .harmless import GUARDED_SEARCH
from .intrusions import OPEN_IN_HARNESS
from .paths import repository_of

_PERSONAL = ("/home", "/root", "/run", "/var/tmp", "/mnt", "/media", "/srv")
_SYSTEM = re.compile(r"/(var|etc|(usr|opt|nix)(/.*)?)?")
# In the home folder: what toolchains need beyond the folders on the PATH. Their credentials lie beside these.
_TOOLCHAINS = (
    ".gitconfig .gitignore .gitignore_global .config/git/config .config/git/ignore .config/git/attributes "
    ".pyenv .rbenv .nvm .volta .asdf .tool-versions .rustup .cargo/registry .cargo/git go/pkg .m2/repository "
    ".sdkman/candidates .local/share/uv/python .local/share/mise .local/share/virtualenvs .cache/pypoetry/virtualenvs"
)
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
_MOST_FILES_MASKED = 100
# bubblewrap takes 9,000 arguments.
_MOST_MOUNTS = 2500

_WRITABLE = ("--bind", "--dev-bind")


class Mounts:
    """A later mount on a path replaces an earlier one, and a deeper one lies over those above it."""

    def __init__(self, root: str) -> None:
        self._mounts: dict[Path, tuple[str, ...]] = {Path("/"): (root, "/")}
        self._sealed: set[Path] = set()

    def add(self, path: Path, *how: str) -> None:
        self._mounts[path] = how
        self._sealed.discard(path)

    def show(self, path: Path, *, writable: bool = False) -> None:
        self.add(path, "--bind" if writable else "--ro-bind-try", str(path))

    def hide(self, path: Path, *, shut: bool = False) -> None:
        """A file cannot be opened. A folder becomes empty or `shut`, and no write in it seems to succeed."""
        if path.is_dir():
            self.add(path, *(("--perms", "0000") if shut else ()), "--tmpfs")
            self._sealed.add(path)
        else:
            self.add(path, "--ro-bind", os.devnull)

    def hide_all(self, folder: Path, *, shut: bool = False) -> None:
        self._mounts = {path: how for path, how in self._mounts.items() if folder not in path.parents}
        self.pin_parents(folder)
        self.hide(folder, shut=shut)

    def freeze(self, path: Path) -> None:
        if self.writable(path):
            self.pin_parents(path)
            self.show(path)

    def freeze_all(self, folder: Path) -> None:
        for path in [folder, *(path for path in self._mounts if folder in path.parents)]:
            self.freeze(path)

    def visible(self, path: Path) -> bool:
        top = self._top(path)
        return self._mounts[top][1:] == (str(top),)

    def writable(self, path: Path) -> bool:
        return self.visible(path) and self._mounts[self._top(path)][0] in _WRITABLE

    def arguments(self) -> list[str]:
        if len(self._mounts) > _MOST_MOUNTS:
            raise ToolError("The permission rules match too many files for the sandbox. They should name folders.")
        ordered = sorted(self._mounts, key=lambda path: len(path.parts))
        mounting = (word for path in ordered for word in (*self._mounts[path], str(path)))
        return [*mounting, *(word for path in ordered if path in self._sealed for word in ("--remount-ro", str(path)))]

    def tops_under(self, folder: Path) -> set[Path]:
        """The children of a folder that have a mount further down, but none of their own."""
        tops = {folder / path.relative_to(folder).parts[0] for path in self._mounts if folder in path.parents}
        return tops - set(self._mounts)

    def _top(self, path: Path) -> Path:
        return next(folder for folder in (path, *path.parents) if folder in self._mounts)

    def pin_parents(self, path: Path) -> None:
        """A mount point cannot be renamed. Otherwise a command could move a guarded file from under its rule."""
        for parent in path.parents:
            if parent not in self._mounts and self.writable(parent) and self._top(parent) != Path("/"):
                self.show(parent, writable=True)


def show_only_project(mounts: Mounts, folders: Workspace, results: Sequence[Path], scratch: Path | None) -> None:
    """Leaves the system, the toolchains and the project. With a `scratch` folder for /tmp, the project is writable."""
    home, tmp = Path.home().resolve(), Path("/tmp")
    mounts.add(Path("/dev"), "--dev")
    mounts.add(Path("/proc"), "--proc")
    mounts.add(tmp, *(("--bind", str(scratch)) if scratch else ("--tmpfs",)))
    for folder in (*(Path(name).resolve() for name in _PERSONAL), home):
        if folder.is_dir() and folder not in (folder.parent, tmp):
            mounts.hide(folder)
    if mounts.visible(above := folders.root.parent) and not _SYSTEM.fullmatch(str(above)):
        mounts.hide(above)  # The projects beside this one.
    if home.is_dir() and not mounts.visible(home):
        mounts.add(home / ".cache", "--tmpfs")

    own = folders.root if folders.is_project else folders.root / ".ciri"
    if not mounts.visible(folders.root) and folders.root != tmp:
        mounts.hide(folders.root)  # So that there is a folder to start in, even if it is no project.
    mounts.show(own, writable=bool(scratch))
    for path in (*_toolchains(home, own), *_repository(folders.root), GUARDED_GIT, GUARDED_SEARCH):
        # The PATH may name folders that are shut to this user, as after `su`. `Path.exists` raises for those.
        if not mounts.visible(path) and os.access(path, os.F_OK) and not home.is_relative_to(path) and path != tmp:
            mounts.show(path)

    if scratch:
        shallow = (path for pattern in ("*/.git", "*/*/.git") for path in folders.root.glob(pattern))
        nested = {*shallow, *_nested_repositories(folders.root, results[0])}
        for path in (*folders.protected, *nested):
            if path.exists():
                mounts.freeze(path.resolve())
        for path in (folders.root / ".ciri" / name for name in OPEN_IN_HARNESS):
            if path.is_dir() and path.resolve() == path:
                mounts.show(path, writable=True)
    mounts.pin_parents(folders.core)
    mounts.hide(folders.core)
    for path in (*filter(folders.readable, folders.core.iterdir()), *results):
        if path.resolve() == path and path != folders.root:
            mounts.show(path)
    for origin in folders.origins:  # A copy borrows the original's dependencies and history.
        for path in (origin.root, *_repository(origin.root)):
            mounts.show(path)

    for path in _sockets():
        if mounts.visible(path):
            mounts.hide(path)
    # Mount points are not made in the scratch folder, where an earlier command may have left a link.
    for path in mounts.tops_under(tmp) if folders.root != tmp else ():
        mounts.add(path, "--tmpfs")
    if tmp in folders.root.parent.parents and not mounts.visible(folders.root.parent):
        mounts.hide(folders.root.parent)


def mask_rules(mounts: Mounts, unreadable: Sequence[Path], unwritable: Sequence[Path], tracked: Sequence[Path]) -> None:
    for path in unwritable:
        mounts.freeze_all(path)
    for path in filter(mounts.visible, unreadable):
        # git would take the files of an emptied folder for deleted, and show or commit that.
        inside = (file for file in path.rglob("*") if file.is_file() and not file.is_symlink())
        files = list(islice(inside, _MOST_FILES_MASKED)) if path in tracked else []
        if 0 < len(files) < _MOST_FILES_MASKED:
            for file in files:
                mounts.hide_all(file)
            mounts.freeze_all(path)
        else:
            mounts.hide_all(path, shut=bool(files))


def mask_private(mounts: Mounts, hidden: Sequence[Path], frozen: Sequence[Path]) -> None:
    """A file is private by its own name, so its folder may still be moved."""
    for path in filter(mounts.writable, frozen):
        mounts.show(path)
    for path in filter(mounts.visible, hidden):
        (mounts.hide_all if path.is_dir() else mounts.hide)(path)


@lru_cache(maxsize=64)
def _nested_repositories(root: Path, _thread: Path) -> list[Path]:
    """At any depth. That takes a walk of the whole tree, so it is done once for each thread."""
    found = []
    for folder, inside, files in os.walk(root):
        found += [Path(folder, ".git")] if ".git" in inside or ".git" in files else []
        inside[:] = (name for name in inside if name not in (".git", "node_modules", "site-packages"))
    return found


def _toolchains(home: Path, root: Path) -> Iterator[Path]:
    yield from (home / name for name in _TOOLCHAINS.split())
    yield Path("/home/linuxbrew")
    entries = [Path(entry) for entry in os.get_exec_path() if Path(entry).is_absolute()]
    entries.append(Path(sys.base_prefix, "bin"))  # Scripts' environments are made from ciri's own Python.
    folders = {*entries, *(entry.resolve() for entry in entries)}
    # pipx and uv link programs into ~/.local/bin, and an environment's python is a link to another. The
    # project's own links are not followed, as a command could aim them anywhere.
    for _ in range(2):
        for folder in [folder for folder in folders if not folder.is_relative_to(root)]:
            with suppress(OSError):
                linked = folder.iterdir() if folder.is_relative_to(home) else (folder / "python", folder / "python3")
                targets = (os.path.normpath(folder / link.readlink()) for link in linked if link.is_symlink())
                folders |= {Path(target).parent for target in targets}
    for folder in sorted(folders):
        if not folder.is_relative_to(root):
            yield folder
            yield from (folder.parent / name for name in _BESIDE_BIN if folder.name == "bin")


def _repository(root: Path) -> Iterator[Path]:
    """What git needs from outside: the repository that the project is part of, or is a work tree or submodule of."""
    top = repository_of(root) or root
    yield top
    if not (top / ".git").is_file():
        return
    with suppress(OSError, ValueError):
        own = (top / (top / ".git").read_text().removeprefix("gitdir:").strip()).resolve()
        if any(own.is_relative_to(folder / ".git/modules") for folder in top.parents):
            yield own
        # It must point back, or a stranger's `.git` file could expose any repository.
        elif own.parent.name == "worktrees" and (own / (own / "gitdir").read_text().strip()).resolve() == top / ".git":
            yield own.parent.parent


def _sockets() -> Iterator[Path]:
    """A read-only mount does not stop a connection to a socket on it."""
    with suppress(OSError):
        rows = (line.split(maxsplit=7) for line in Path("/proc/net/unix").read_bytes().splitlines())
        for name in {row[7] for row in rows if len(row) == 8 and row[7].startswith(b"/")}:
            with suppress(OSError):
                if (path := Path(os.fsdecode(name)).resolve()).is_socket():
                    yield path
