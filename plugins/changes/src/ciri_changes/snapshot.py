"""What a tree's files held when it was last looked at. Looking again costs at most one `stat` a file."""

import marshal
import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ciri_core import CiriError, write_atomically

from .git import try_git
from .listing import DEPENDENCIES, Listing, stamp
from .store import Store, content_id

LARGEST_FILE = 20_000_000
_MOST_NEW_BYTES = 2_000_000_000

#: A file's stamp, its mode, and its content's id, which is empty if it is not kept.
Seen = tuple[int, int, str]


class Difference(NamedTuple):
    path: str
    before: Seen | None
    after: Seen | None


class Snapshot:
    def __init__(self, root: Path, store: Store) -> None:
        self.root, self.store = root, store
        self.files: dict[str, Seen] = {}
        self.listing = Listing(str(root), store)
        #: Kept even if they are ignored, such as the files that git tracks all the same.
        self.always: set[str] = set()
        #: What a saved snapshot counts on: the rules on what is ignored, and the repository's objects.
        self._grounds: Any = None
        self._store_version: list[int] = []

    def copy(self, root: Path) -> "Snapshot":
        """For a copy of the tree, whose folders and files have yet to be looked at."""
        copy = Snapshot(root, self.store)
        copy.always, copy.listing.ignored = set(self.always), set(self.listing.ignored)
        copy.listing.folders = {name: (0, each[1], each[2]) for name, each in self.listing.folders.items()}
        return copy

    def save(self, file: Path) -> None:
        whole = (self.files, self.listing.folders, self.listing.ignored, self.always, self._grounds)
        write_atomically(file, marshal.dumps(marshal.dumps(whole)))

    def save_more(self, file: Path, differences: Sequence[Difference]) -> None:
        """Adds to a saved snapshot, which is far quicker than saving it again."""
        with file.open("ab") as stream:
            stream.write(marshal.dumps([(each.path, each.after) for each in differences]))

    def load(self, file: Path) -> bool:
        """Whether there was one."""
        with suppress(OSError, ValueError, EOFError, TypeError), file.open("rb") as stream:
            whole = marshal.loads(marshal.load(stream))
            self.files, self.listing.folders, self.listing.ignored, self.always, self._grounds = whole
            while True:
                for path, seen in marshal.load(stream):
                    self.files.pop(path, None)
                    self.files |= {path: seen} if seen else {}
        return bool(self.listing.folders)

    def first_look(self) -> None:
        """Brings a loaded snapshot up to date, or takes a new one."""
        self._store_version = self.store.version
        if self.files:
            self.look()
        if self._grounds != self._present_grounds() or not self.files:
            rules = ("--exclude-standard", *(f"--exclude={name}" for name in DEPENDENCIES))
            tracked = try_git("ls-files", "-z", "--cached", "--ignored", *rules, cwd=self.root)[1]
            self.always = set(filter(None, os.fsdecode(tracked).split("\0")))
            lost = self.store.missing({id for _, _, id in self.files.values() if id})
            self.files = {path: seen for path, seen in self.files.items() if seen[2] and seen[2] not in lost}
            self.listing = Listing(str(self.root), self.store)
            self.look()
            self._grounds = self._present_grounds()

    def look(self, written_in: set[str] | None = None) -> list[Difference]:
        """What has changed since the last look. `written_in` has all folders where a file may have been rewritten."""
        listing, known = self.listing, self.files
        listing.update()
        hidden = [path for path in self.always if path.rpartition("/")[0] not in listing.folders]
        paths = [*listing.paths(listing.folders), *hidden]
        ignored_folders = [path for path in listing.ignored if path in known and stat.S_ISDIR(known[path][1])]
        suspects = (
            paths if written_in is None else [*listing.paths(written_in | listing.relisted), *hidden, *ignored_folders]
        )
        changed, absent = self._stat(suspects)

        if listing.relisted or absent:
            absent += known.keys() - paths
        gone = {path: known.pop(path) for path in absent if path in known}
        # What is still there has only become ignored, or lies in a folder that has.
        differences = [Difference(path, seen, None) for path, seen in gone.items() if not _is_file_at(self.root, path)]
        for path, seen in self._keep(changed).items():
            before, known[path] = known.get(path), seen
            # A file that is not kept can be told from its old self only by its stamp.
            if not before or before[1:] != seen[1:] or (not seen[2] and abs(before[0]) != abs(seen[0])):
                differences.append(Difference(path, before, seen))
        return differences

    def keep_what_git_dropped(self) -> None:
        """Copies the files whose contents went with a repository that was pruned or deleted."""
        if self._store_version != (version := self.store.version):
            self._store_version = version
            lost = self.store.missing({id for _, _, id in self.files.values() if id})
            dropped = {path for path, seen in self.files.items() if seen[2] in lost}
            self.files = {path: seen for path, seen in self.files.items() if path not in dropped}
            self.look_at(dropped)

    def look_at(self, paths: Iterable[str]) -> None:
        self.files |= self._keep(self._stat(paths)[0])

    def leaves_out(self, difference: Difference) -> bool:
        """Whether it is of something that git ignores."""
        if any(seen and seen[2] for seen in difference[1:]) or difference.path in self.always:
            return False
        return difference.path in self.listing.ignored

    def _stat(self, paths: Iterable[str]) -> tuple[dict[str, os.stat_result], list[str]]:
        """Those whose stamps are new, and those that are not there."""
        changed, absent, known, lstat = {}, [], self.files.get, os.lstat
        top = os.open(self.root, os.O_RDONLY)
        try:
            for path in paths:
                try:
                    status = lstat(path, dir_fd=top)
                    if not (seen := known(path)) or seen[0] != status.st_ctime_ns + status.st_ino:
                        changed[path] = status
                except (FileNotFoundError, NotADirectoryError):
                    absent.append(path)
                except PermissionError:
                    continue
        finally:
            os.close(top)
        return changed, absent

    def _keep(self, changed: dict[str, os.stat_result]) -> dict[str, Seen]:
        stamps = {path: stamp(status) for path, status in changed.items()}
        ids = {
            path: _id_of(self.root / path) if self._is_kept(path, status) else "" for path, status in changed.items()
        }
        had = {self.files[path][2] for path in changed if path in self.files}
        missing = self.store.missing(set(ids.values()) - had - {""})
        if sum(changed[path].st_size for path, id in ids.items() if id in missing) > _MOST_NEW_BYTES:
            raise CiriError(f"it has over {_MOST_NEW_BYTES // 10**9} GB of files that git neither has nor ignores")
        for path in [path for path, id in ids.items() if id in missing]:
            with suppress(FileNotFoundError):  # A copy of a key would outlive the file, and the thread.
                ids[path] = "" if self.store.is_private(path) else self.store.add(content_of(self.root / path))
        return {path: (stamps[path], status.st_mode, ids[path]) for path, status in changed.items()}

    def _is_kept(self, path: str, status: os.stat_result) -> bool:
        is_file = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
        return is_file and status.st_size <= LARGEST_FILE and (path not in self.listing.ignored or path in self.always)

    def _present_grounds(self) -> object:
        return {path: seen[2] for path, seen in self.files.items() if path.endswith(".gitignore")}, self.store.version


def content_of(path: Path) -> bytes:
    """A link's content is where it leads."""
    return os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()  # noqa: PTH115


def _id_of(path: Path) -> str:
    try:
        return content_id(content_of(path))
    except OSError:
        return ""


def _is_file_at(root: Path, path: str) -> bool:
    """And not only by way of a link that has taken a folder's place."""
    full = root / path
    return (full.is_symlink() or full.is_file()) and full.parent.resolve() == full.parent
