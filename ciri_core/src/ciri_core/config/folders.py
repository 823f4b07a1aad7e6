"""Where things are, and what may be read or written there without a question."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import platformdirs

from ..permissions.rules import PathSet, literal

_CREDENTIALS = (
    ".ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .pypirc .git-credentials .password-store "
    ".config/gh .config/gcloud .config/google-chrome .config/chromium .config/microsoft-edge .mozilla "
    ".local/share/keyrings .cache/huggingface/token .claude/.credentials.json .codex Library/Keychains"
)
# Whoever writes to these can run code later, or change what agents are told and allowed.
_PROTECTED = ".git .mcp.json .ciri .claude .agents .opencode .github/agents"
_HARNESS_PARTS = ("subagents", "skills", "toolkits", "memory", "results", "settings.json")


@dataclass(frozen=True)
class Folders:
    """Where ciri runs."""

    #: The core harness.
    core: Path
    #: The project's root.
    root: Path
    cwd: Path

    @classmethod
    def _find(cls) -> "Folders":
        cwd, home = Path.cwd().resolve(), Path.home().resolve()
        core = Path(os.environ.get("CIRI_HOME") or platformdirs.user_data_dir("ciri")).expanduser().resolve()
        upward = (folder for folder in (cwd, *cwd.parents) if not home.is_relative_to(folder))
        roots = (folder for folder in upward if (folder / ".ciri").is_dir() or (folder / ".git").exists())
        return cls(core, next(roots, cwd), cwd)

    @property
    def project(self) -> Path:
        """The project harness."""
        return self.root / ".ciri"

    @property
    def drafts(self) -> Path:
        return self.project / "drafts"

    @property
    def cache(self) -> Path:
        """For what can be fetched or built again: models, environments, tool lists."""
        return Path(os.environ.get("CIRI_CACHE") or platformdirs.user_cache_dir("ciri")).expanduser()

    @cached_property
    def private(self) -> PathSet:
        """Credentials, the harnesses' `.env` files, and ciri's own records."""
        home, core, project = literal(Path.home().resolve()), literal(self.core), literal(self.project)
        return PathSet(
            *(f"{home}/{name}" for name in _CREDENTIALS.split()),
            *(f"{core}/{name}" for name in (".env", "journal.db*", "undo", "history", "browser", "logs")),
            f"{core}/toolkits/*/.env",
            *(f"{project}/{name}" for name in (".env", "toolkits/*/.env", "drafts/toolkits/*/.env")),
        )

    @property
    def protected(self) -> list[Path]:
        """Places where writing counts as outside the project, but for `drafts` and `memory` in its harness."""
        return [*(self.root / name for name in _PROTECTED.split()), self.core]

    def readable(self, path: Path) -> bool:
        """Whether a path, with its links resolved, may be read in every mode."""
        return (path in self._open_to_all or path == self.core) and path not in self.private

    @cached_property
    def _open_to_all(self) -> PathSet:
        return PathSet(*map(literal, (self.root, *(self.core / name for name in _HARNESS_PARTS))))

    def writable(self, path: Path) -> bool:
        """Whether writing to a path, with its links resolved, is an edit in the project."""
        if not path.is_relative_to(self.root) or path.is_relative_to(self.core) or path in self.private:
            return False
        # Nested repositories count too, and some file systems ignore letter case.
        relative = f"/{path.relative_to(self.root)}/".casefold()
        for own in ("/.ciri/drafts/", "/.ciri/memory/"):
            relative = relative.replace(own, "/", 1) if relative.startswith(own) else relative
        return not any(f"/{name}/" in relative for name in _PROTECTED.split())

    def show(self, path: Path) -> str:
        """A path as receipts and rules name it: from the project's root, if it is inside."""
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)


def write_atomically(path: Path, data: bytes | None, mode: int | None = None) -> None:
    """Replaces a file whole or not at all, making its folders, or deletes it. It keeps its owner and mode."""
    with staged(path.resolve(), data, mode):
        pass


@contextmanager
def staged(path: Path, data: bytes | None, mode: int | None) -> Iterator[None]:
    """Prepares a file's new content, and puts it in place when the block ends."""
    if data is None:
        yield
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    old = path.stat() if path.exists() else None
    if mode is None and old:
        mode = old.st_mode & 0o7777
    # A private folder hides the file until it has its mode, and lets a new one get the usual mode.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".ciri-") as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(data)
        if old:
            with suppress(OSError):  # Only root may give a file away.
                os.chown(draft, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
        if mode is not None:
            draft.chmod(mode)
        yield
        draft.replace(path)
