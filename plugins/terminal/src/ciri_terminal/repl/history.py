"""Earlier lines for the prompt, kept without keys."""

from collections.abc import Callable
from contextlib import suppress

from prompt_toolkit import history

from ciri_core import App

from ..history_file import HistoryFile


class History(history.History):
    def __init__(self, app: App, thread_id: Callable[[], str]) -> None:
        super().__init__()
        self._app, self._thread_id, self._file = app, thread_id, HistoryFile(app)

    def load_history_strings(self) -> list[str]:
        with suppress(OSError):
            return [entry.text for entry in reversed(self._file.read())]
        return []

    def store_string(self, string: str) -> None:
        try:
            self._file.add(self._app.redact(string), self._thread_id())
        except OSError as error:
            self._app.warn(f"The history cannot be saved in {self._file.path}: {error.strerror}")
