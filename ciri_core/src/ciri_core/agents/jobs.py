"""Background commands, which last until they end, are stopped, or the thread closes."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..errors import describe
from ..journal.ledger import TaskRecord
from ..text import one_line
from ..values.events import Status

if TYPE_CHECKING:
    from .task import Task


@dataclass(frozen=True)
class Job:
    """A background command. `str` gives its status and output."""

    id: str
    title: str
    _owner: TaskRecord
    _peek: Callable[[], str]
    _runner: asyncio.Task[str]

    @property
    def status(self) -> Status:
        if not self._runner.done():
            return "running"
        return "stopped" if self._runner.cancelled() else "failed" if self._runner.exception() else "completed"

    async def _stop(self) -> None:
        self._runner.cancel()
        await asyncio.wait([self._runner])

    def __str__(self) -> str:
        head = f"task_id: {self.id}\nstatus: {self.status}"
        if self.status == "completed":
            return f"{head}\n\n{self._peek()}\n{self._runner.result()}"
        if self.status != "running":
            error = None if self._runner.cancelled() else self._runner.exception()
            head += f"\nreason: {describe(error) if error else 'it was told to stop'}"
        return f"{head}\n\n{self._peek()}"


class Jobs:
    def __init__(self) -> None:
        self.all: dict[str, Job] = {}

    def start(self, owner: Task, title: str, work: Coroutine[Any, Any, str], peek: Callable[[], str]) -> str:
        name = f"c{owner.log.ledger.jobs + 1}"
        owner.record("job", id=name)
        self.all[name] = Job(name, one_line(title, 100), owner.state, peek, owner.thread._resources.start(work))
        return name

    def visible_to(self, task: Task) -> list[Job]:
        """Its own and its descendants', even if those have ended."""
        return [job for job in self.all.values() if task.state in job._owner._lineage()]

    def find(self, name: str, task: Task) -> Job | None:
        return next((job for job in self.visible_to(task) if job.id == name), None)
