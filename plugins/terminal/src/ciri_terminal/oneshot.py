"""One request from the command line: the answer on standard output, and all else on standard error."""

import json
import os
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from ciri_core import App, CiriError, Event, Notice, Result, Retrying, Thread, Usage, printable

from . import reports
from .commands import Options
from .piped import read_request
from .progress import ProgressLines
from .signals import INTERRUPTED, Stopper

_EXIT_CODES = {"stopped": INTERRUPTED, "failed": 1, "limit": 3}
_UNAPPROVED = 4


class OneShot:
    def __init__(self, app: App, options: Options) -> None:
        self._app, self._options = app, options
        self._started = time.monotonic()
        self._thread: Thread | None = None
        self._result: Result | None = None
        self._concluded = False
        self._progress: Callable[[Event], None] = ProgressLines(self._say)
        # From here on, whatever a plugin or its child process prints goes to standard error.
        self._out = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace")
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._stopper = Stopper(lambda: self._conclude(self._result or self._without_result("stopped", "interrupted")))

    def do(self, words: Sequence[str]) -> NoReturn:
        def prepare() -> Callable[[Thread], Awaitable[Result]]:
            terms = self._terms()
            text, attachments = read_request(self._app, words)
            return lambda thread: thread.run(text, agent=self._options.agent, attachments=attachments, **terms)

        self._run(prepare)

    def resume(self) -> NoReturn:
        def prepare() -> Callable[[Thread], Awaitable[Result]]:
            if self._options.agent:
                self._app.warn("--agent is ignored: a resumed request stays with the agent that had it.")
            terms = self._terms()
            return lambda thread: thread.resume(**terms)

        self._run(prepare)

    def _terms(self) -> dict[str, Any]:
        options = self._options
        return {"schema": options.read_schema(), "token_budget": options.token_budget, "max_cost_usd": options.max_cost}

    def _run(self, prepare: Callable[[], Callable[[Thread], Awaitable[Result]]]) -> NoReturn:
        try:
            self._options.apply(self._app)
            thread_id = self._options.thread_id(self._app)
            self._stopper.run(self._request(thread_id, prepare()))
        except Exception as error:
            # The kernel words the error and chooses the exit code.
            if self._options.as_json:
                reason = str(error) if isinstance(error, CiriError) else repr(error)
                self._print_event(self._without_result("failed", self._app.redact(reason)))
            raise
        assert self._result
        self._conclude(self._result)
        sys.exit(_EXIT_CODES.get(self._result.status, _UNAPPROVED if self._result.unapproved else 0))

    async def _request(self, thread_id: str | None, start: Callable[[Thread], Awaitable[Result]]) -> None:
        self._started = time.monotonic()
        async with Thread(self._app, thread_id, listener=self._listen) as self._thread:
            await start(self._thread)

    def _listen(self, event: Event) -> None:
        if isinstance(event, Result):
            self._result = event  # Held back, so that it is the last line whatever closing the thread reports.
            return
        if self._options.as_json and not self._print_event(event):
            self._stopper.stop()  # The reader has gone, as after `| head`.
        if not self._options.as_json or isinstance(event, Notice | Retrying):
            self._progress(event)

    def _without_result(self, status: Any, reason: str) -> Result:
        """For a run that ended before its request did."""
        thread = self._thread if self._thread and self._thread.main.unfinished else None
        # What a request that was cut off has used is known only to its thread's journal.
        usage = Usage(cost_usd=None) if thread else Usage()
        return Result(reports.MAIN, status, reason, "", thread.id if thread else "", [], [], [], usage, [])

    def _conclude(self, result: Result) -> None:
        if self._concluded:
            return
        self._concluded = True
        if self._options.as_json:
            self._print_event(result)
        elif result.text:
            self._print((printable(result.text) if self._out.isatty() else result.text).removesuffix("\n"))

        lines = reports.closing(result, time.monotonic() - self._started)
        if result.unapproved:
            lines.append(f"Nobody could be asked for approval. To allow it: {reports.allow_flags(result.unapproved)}")
        if result.status != "completed" and result.thread:
            lines.append(f"To go on with it: ciri resume {result.thread}")
        self._say("\n".join(lines))

    def _print_event(self, event: Event) -> bool:
        return self._print(json.dumps(event.to_json()))

    def _print(self, text: str) -> bool:
        """Whether anyone still reads standard output."""
        try:
            print(text, file=self._out, flush=True)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._out.fileno())
            return False
        return True

    def _say(self, text: str) -> None:
        with suppress(OSError):  # The work matters more than its log.
            os.write(2, f"{self._app.redact(text)}\n".encode(errors="replace"))
