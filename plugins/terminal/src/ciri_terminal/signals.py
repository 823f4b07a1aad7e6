"""Leaving promptly when told to."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, NoReturn

INTERRUPTED = 130
_GRACE_SECONDS = 1.6


class Stopper:
    """Runs a coroutine that Ctrl-C, SIGTERM and SIGHUP cancel.

    If it has not ended soon after, `last_words` is called and the process ends all the same. Nothing is
    lost by that: the journal is always up to date, and child processes die with ciri.
    """

    def __init__(self, last_words: Callable[[], None]) -> None:
        self.stopping = False
        self._last_words = last_words
        self._leaving = threading.Lock()
        self._task: asyncio.Task[None] | None = None
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                signal.signal(number, lambda *_: self.stop())

    def run(self, work: Coroutine[Any, Any, None]) -> None:
        """Returns only if the work was not stopped."""

        async def main() -> None:
            self._task = asyncio.current_task()
            try:
                await work
            finally:
                self._task = None
                if self.stopping:
                    self._leave()  # Before asyncio would wait for busy worker threads.

        asyncio.run(main())

    def stop(self) -> None:
        if self.stopping:
            return
        self.stopping = True
        if not self._task:
            self._leave()
        self._task.get_loop().call_soon_threadsafe(self._task.cancel)
        threading.Timer(_GRACE_SECONDS, self._leave).start()

    def _leave(self) -> NoReturn:
        with self._leaving, suppress(Exception):
            # The last words may be stuck behind a full pipe.
            threading.Timer(0.3, os._exit, [INTERRUPTED]).start()
            self._last_words()
        os._exit(INTERRUPTED)
