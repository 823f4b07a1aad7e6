"""The agents of one thread that are running, and the mail and receipts that pass between them."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..errors import BudgetSpent, Unavailable
from ..journal.ledger import Receipt, TaskRecord
from ..journal.logbook import Logbook
from ..journal.store import JournalError
from ..values.events import Event, Status, TaskChanged
from .jobs import Jobs

if TYPE_CHECKING:
    from .task import Task


@dataclass(frozen=True)
class Outcome:
    status: Status
    reason: str = ""
    text: str = ""
    #: `ciri resume` goes on with it, so its parent is not told that it ended.
    interrupted: bool = False


INTERRUPTED = Outcome("stopped", "interrupted", interrupted=True)


class Tree:
    def __init__(self, log: Logbook, emit: Callable[[Event], None], on_main_mail: Callable[[], None]) -> None:
        self._log, self._emit, self._on_main_mail = log, emit, on_main_mail
        #: Tasks that are queued, running or on their way out.
        self.live: dict[str, Task] = {}
        self.jobs = Jobs()
        self.slots: asyncio.Semaphore | None = None
        #: Why the request cannot go on. Each agent stops at its next model call, to be resumed from there.
        self.halt: BudgetSpent | Unavailable | None = None
        self.halted = asyncio.Event()

    def halt_with(self, error: BudgetSpent | Unavailable) -> None:
        self.halt = self.halt or error
        self.halted.set()

    def raise_if_halted(self) -> None:
        if self.halt:
            raise self.halt.with_traceback(None)

    def lift_halt(self) -> None:
        self.halt = None
        self.halted.clear()

    def runner_of(self, record: TaskRecord) -> asyncio.Task[None] | None:
        return self.live[record.id].runner if record.id in self.live else None

    def accepts_mail(self, record: TaskRecord) -> bool:
        return record.id in self.live and not self.live[record.id].outcome

    def post(self, to: TaskRecord, text: str, *, key: str = "", sender: str | None = None) -> None:
        self._log.record(to.id, "mail", key=key or secrets.token_hex(4), text=text, sender=sender)
        if to.id in self.live:
            self.live[to.id].news.set()
        elif not to.parent:
            self._on_main_mail()

    async def interrupt(self) -> None:
        for task in self.live.values():
            task.stop(INTERRUPTED)
        if runners := [task.runner for task in self.live.values() if task.runner]:
            await asyncio.wait(runners)

    async def stop(self, record: TaskRecord, reason: str) -> None:
        if runner := self.runner_of(record):
            self.live[record.id].stop(Outcome("stopped", reason))
            await asyncio.wait([runner])
        self.abandon(record, reason)

    def abandon(self, record: TaskRecord, reason: str) -> None:
        """Ends for good a task that was interrupted, and its descendants."""
        if record.unfinished and record.id not in self.live:
            text = self._log.answer_of(record.id)
            cut_short = record.status in ("limit", "failed")
            outcome = Outcome(record.status, record.reason, text) if cut_short else Outcome("stopped", reason, text)
            self.finish(record, outcome, abandoned=True)

    def finish(self, record: TaskRecord, outcome: Outcome, **facts: Any) -> None:
        """The end and the notice of it are one commit, so a parent is told exactly once, even across a crash."""
        final = record.parent is not None and not outcome.interrupted
        try:
            with self._log.transaction():
                for child in record.children if final else ():
                    self.abandon(child, outcome.reason or "the task above it ended")
                self._log.record(record.id, "end", **vars(outcome), **facts)
                if final and record.parent and record.background:
                    notice = f"The background task {record.id} ({record.name}) has ended.\n\n{self.receipt(record)}"
                    self.post(record.parent, self._log.fit(notice), sender=record.id)
        except JournalError as error:
            record.status, record.reason, record._interrupted = "failed", str(error), False
        self.announce(record)

    def announce(self, task: TaskRecord) -> None:
        self._emit(
            TaskChanged(
                task=task.id,
                parent=task.parent.id if task.parent else None,
                agent=task.agent,
                name=task.name,
                background=task.background,
                status=task.status,
                reason=task.reason,
                seconds=task.seconds,
                usage=task.usage,
            )
        )

    def receipt(self, record: TaskRecord) -> Receipt:
        tally, jobs = record._tally, self.jobs.all
        return Receipt(
            task_id=record.id,
            status=record.status,
            reason=record.reason,
            changed=list(tally.changed),
            commands=tally.commands,
            refused=list(tally.refused),
            background=[name for name in tally.jobs if name in jobs and jobs[name].status == "running"],
            text="" if record.id in self.live else self._log.answer_of(record.id),
        )
