"""Earlier lines, kept where only the user can read them, and without keys."""

from collections.abc import Iterable
from contextlib import suppress

from prompt_toolkit.history import FileHistory

from ciri_core import App


class History(FileHistory):
    def __init__(self, app: App) -> None:
        self._app, self._path = app, app.folders.core / "history"
        super().__init__(self._path)

    def load_history_strings(self) -> Iterable[str]:
        with suppress(OSError):
            return super().load_history_strings()
        return []

    def store_string(self, string: str) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(0o600)
            self._path.chmod(0o600)
            super().store_string(self._app.redact(string))
        except OSError as error:
            self._app.warn(f"The history cannot be saved in {self._path}: {error.strerror}")
