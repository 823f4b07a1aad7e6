"""What the runtime knows was done in a thread: its tasks, costs and changes, folded from the journal."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..text import one_line
from ..values.events import MAIN, Status, TaskSummary
from ..values.models import Usage
from .store import Entry

KINDS = (
    "assign",
    "renew",
    "running",
    "end",
    "calling",
    "usage",
    "file",
    "command",
    "job",
    "refused",
    "mail",
    "read",
    "said",
    "undo",
)


@dataclass(slots=True)
class Tally:
    usage: Usage = field(default_factory=Usage)
    #: The cost of those calls whose price is known.
    usd: float = 0
    commands: int = 0
    # Dicts serve as ordered sets.
    changed: dict[str, None] = field(default_factory=dict)
    refused: dict[str, None] = field(default_factory=dict)
    jobs: dict[str, None] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class TaskRecord:
    """One agent in a thread's delegation tree. The root is `main`."""

    id: str
    agent: str
    parent: TaskRecord | None = None
    name: str = ""
    background: bool = False
    status: Status = "queued"
    reason: str = ""
    #: It was stopped in a way that `ciri resume` goes on from.
    _interrupted: bool = False
    children: list[TaskRecord] = field(default_factory=list)
    #: Over its whole life, with its descendants'.
    usage: Usage = field(default_factory=Usage)
    #: Since it was last given work, with its descendants'. Receipts and limits go by this.
    _tally: Tally = field(default_factory=Tally)
    _steps: int = 0
    #: What its model call that is under way is expected to cost.
    _calling: Entry | None = None
    #: Unread mail by key: steering from above, and background children's receipts.
    _inbox: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    _worked: float = 0
    _since: float | None = None

    @property
    def seconds(self) -> float:
        """How long it has run."""
        return self._worked + (time.time() - self._since if self._since else 0)

    @property
    def unfinished(self) -> bool:
        """Whether it is at work, or `ciri resume` would go on with it."""
        return self.status in ("queued", "running") or self._interrupted

    def _lineage(self) -> Iterator[TaskRecord]:
        """Itself, then each task above it."""
        record: TaskRecord | None = self
        while record:
            yield record
            record = record.parent

    def walk(self) -> Iterator[TaskRecord]:
        """Itself, then its descendants, depth first."""
        yield self
        for child in self.children:
            yield from child.walk()

    def _stop_clock(self, at: float) -> None:
        self._worked += at - (self._since or at)
        self._since = None


@dataclass
class RequestRecord:
    """One request of a thread."""

    text: str
    #: The subagent that it named or was handed to.
    specialist: str | None
    started: float
    ended: float
    status: Status = "queued"
    reason: str = ""
    undone: bool = False
    _files: list[Entry] = field(default_factory=list)
    _commands: list[Entry] = field(default_factory=list)

    @property
    def undoable(self) -> bool:
        """Whether it may have changed files since it was last undone."""
        return bool(self._files or any(not entry.data["harmless"] for entry in self._commands))


@dataclass(frozen=True)
class Receipt:
    """A subagent's result. The runtime writes all of it but `text`, and it covers descendants."""

    task_id: str
    status: Status
    reason: str
    changed: Sequence[str]
    commands: int
    refused: Sequence[str]
    #: Background commands that were left running.
    background: Sequence[str]
    text: str

    def __str__(self) -> str:
        lines = [
            f"task_id: {self.task_id}",
            f"status: {self.status}",
            *([f"reason: {one_line(self.reason, 1000)}"] if self.reason else []),
            f"changed: {_listed(self.changed)}",
            f"commands: {self.commands}",
            f"refused: {_listed(self.refused)}",
            *([f"background: {_listed(self.background)}"] if self.background else []),
        ]
        return "\n".join(line.rstrip() for line in lines) + f"\n\n{self.text}"


def _listed(items: Sequence[str]) -> str:
    # One line, so that a file's name or a command cannot forge another field.
    return ", ".join(one_line(item, 300) for item in items) or "none"


class Ledger:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.main = TaskRecord(MAIN, MAIN, status="completed")
        self.tasks = {MAIN: self.main}
        self.requests: list[RequestRecord] = []
        #: The child that each (parent, key) gave work to, so that a repeated call finds it again.
        self.assigned: dict[tuple[str, str], TaskRecord] = {}
        #: For the current request: each task's own share, and how many subagents were given work.
        self.shares: defaultdict[str, Tally] = defaultdict(Tally)
        self.spawned = 0
        self.jobs = 0
        self.user_texts: list[str] = []
        for entry in entries:
            self.apply(entry)

    def apply(self, entry: Entry) -> None:
        data = entry.data
        if entry.kind not in KINDS:
            return
        if entry.task not in self.tasks:
            parent = self.tasks[data["parent"]]
            self.tasks[entry.task] = TaskRecord(entry.task, data["agent"], parent, data["name"])
            parent.children.append(self.tasks[entry.task])
        record = self.tasks[entry.task]
        if entry.kind in ("assign", "renew", "running", "end"):
            self._charge_lost_call(record)

        match entry.kind:
            case "calling":
                record._calling = entry
            case "assign" | "renew":
                self._cut_off(record)
                record.status, record.reason, record._interrupted = "queued", "", False
                record._tally, record._steps = Tally(), 0
                if entry.kind == "assign":
                    self._assign(record, entry)
            case "running":
                self._cut_off(record)
                record.status, record.reason, record._interrupted = "running", "", False
                record._since = entry.at
                self.shares.setdefault(record.id, Tally())
            case "end":
                record._stop_clock(self.requests[-1].ended if data.get("abandoned") else entry.at)
                record.status, record.reason, record._interrupted = (
                    data["status"],
                    data["reason"],
                    data["interrupted"],
                )
            case "mail":
                record._inbox[data["key"]] = data
            case "read":
                for key in data["keys"]:
                    record._inbox.pop(key, None)
            case "said":
                self.user_texts.append(data["text"])
            case "undo":
                request = self.requests[data["request"]]
                request.undone, request._files, request._commands = True, [], []
                return
            case _:
                self._count(record, entry)

        if self.requests and entry.kind not in ("mail", "said") and not data.get("abandoned"):
            request = self.requests[-1]
            request.ended, request.status, request.reason = entry.at, self.main.status, self.main.reason
            request.undone = request.undone and not request.undoable

    def summaries(self) -> list[TaskSummary]:
        """The subagents that worked on the current request."""
        shares = ((self.tasks[name], share) for name, share in self.shares.items())
        return [
            TaskSummary(
                t.id, t.parent.id, t.agent, t.name, t.status, t.reason, [*own.changed], [*own.refused], own.usage
            )
            for t, own in shares
            if t.parent
        ]

    def mark_interrupted(self) -> None:
        """For a thread that no process holds: whatever seems to run was cut off by a crash."""
        for record in self.tasks.values():
            self._charge_lost_call(record)
            self._cut_off(record)

    def _charge_lost_call(self, record: TaskRecord) -> None:
        if lost := record._calling:
            self._count(record, lost._replace(kind="usage", data={**lost.data, "step": False}))

    def _cut_off(self, record: TaskRecord) -> None:
        if record.status in ("queued", "running"):
            request = self.requests[-1]
            record._stop_clock(request.ended)  # It ran until the thread's last sign of life.
            record.status, record.reason, record._interrupted = "stopped", "interrupted", True
            request.status, request.reason = self.main.status, self.main.reason

    def _assign(self, record: TaskRecord, entry: Entry) -> None:
        data = entry.data
        if record.parent:
            record.background = data["background"]
            self.assigned[record.parent.id, data["key"]] = record
            self.shares.setdefault(record.id, Tally())
            self.spawned += 1
        else:
            self.requests.append(RequestRecord(data["text"], data["specialist"], entry.at, entry.at))
            self.user_texts += (item.get("text", "") for item in (data, *data["attachments"]))
            self.shares.clear()
            self.spawned = 0

    def _count(self, record: TaskRecord, entry: Entry) -> None:
        data, above = entry.data, list(record._lineage())
        tallies = [self.shares[record.id], *(task._tally for task in above)]
        match entry.kind:
            case "usage":
                usage = Usage(data["input_tokens"], data["output_tokens"], data["cost_usd"])
                record._steps, record._calling = record._steps + data["step"], None
                for tally in tallies:
                    tally.usd += usage.cost_usd or 0
                for account in (*tallies, *above):
                    account.usage += usage  # type: ignore[attr-defined]
            case "file":
                self.requests[-1]._files.append(entry)
                for tally in tallies:
                    tally.changed[data["path"]] = None
            case "command":
                self.requests[-1]._commands.append(entry)
                for tally in tallies:
                    tally.commands += 1
            case "job":
                self.jobs += 1
                for tally in tallies:
                    tally.jobs[data["id"]] = None
            case "refused":
                for tally in tallies:
                    tally.refused[data["what"]] = None
