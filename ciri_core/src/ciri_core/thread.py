"""An open conversation: what a front end drives, and what owns everything that runs in it."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self, TypeVar

from . import changes, requests
from .app import App
from .catalog import Catalog
from .compaction import compact
from .errors import CiriError, UsageError, describe
from .events import MAIN, Event, Notice, Result, TaskChanged, TaskSummary
from .extensions import Route
from .folders import write_atomically
from .jobs import Job, Jobs
from .journal import Entry, JournalError
from .ledger import Ledger, Receipt, TaskRecord
from .messages import Attachment, to_json
from .models import Model
from .questions import Question, User
from .resolution import model_name_for, open_model
from .resources import Resources
from .rules import Rule
from .subagents import Subagent
from .task import INTERRUPTED, Outcome, Task
from .text import excerpt
from .toolbox import Scope

T = TypeVar("T")

_LONGEST_RESULT = 30_000


@dataclass(frozen=True)
class Grant:
    """What a subagent's `tools` come to. A toolset that it may use is given as `NAME__*`."""

    tools: Sequence[str]
    unknown: Sequence[str]


class Thread:
    """Use it with `async with`. Without an `id` it is new, and reaches the journal with its first request.

    `listener` gets every event. Without a `user`, whatever would ask is refused. If `interactive`, the
    main agent may finish while background children run, and runs again by itself when one ends.
    """

    def __init__(
        self,
        app: App,
        id: str | None = None,
        *,
        listener: Callable[[Event], None] | None = None,
        user: User | None = None,
        interactive: bool = False,
    ) -> None:
        self.app = app
        self.id = app.threads.find(id) if id else secrets.token_hex(4)
        self._listener, self._user, self._interactive = listener, user, interactive
        self._journal = app.threads._journal
        self._lock: IO[bytes] | None = None
        self._broken: JournalError | None = None
        self._ledger = Ledger()
        #: The latest finished tasks' answers. Older ones are read back from the journal.
        self._answers: dict[str, str] = {}
        self._main: Task | None = None
        self._live: dict[str, Task] = {}
        self._turn = asyncio.Lock()
        self._models: dict[str | None, Model] = {}
        self._calm_until: dict[str, float] = {}
        parallel = app.settings.subagent.max_parallel
        self._slots = asyncio.Semaphore(parallel) if parallel else None
        self._questions = asyncio.Lock()
        self._always: list[Rule] = []
        self._unapproved: dict[str, None] = {}
        self._downloads: dict[str, bool] = {}
        self._jobs = Jobs()
        self._resources = Resources(app.warn)
        self._backups = app.folders.core / "undo" / self.id
        self._warned_through = app._on_warning
        if id:
            self._load()

    async def __aenter__(self) -> Self:
        if self._listener:
            self.app._on_warning = lambda text: self.emit(Notice(MAIN, text))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.interrupt()
        await self._resources.close()
        self.app._on_warning = self._warned_through
        if self._lock:
            self._lock.close()

    # Requests

    async def run(
        self,
        text: str,
        *,
        agent: str | None = None,
        attachments: Sequence[Attachment] = (),
        schema: Mapping[str, Any] | None = None,
        token_budget: int | None = None,
        max_cost_usd: float | None = None,
    ) -> Result:
        """Runs a request. Cancelling this interrupts it. `UsageError` means that nothing was started."""
        async with self._turn:
            await self._idle()
            catalog = self._refresh()
            named, text = requests.addressee(text, agent, catalog.roster)
            if not text.strip() and not attachments and not (named and named.run):
                raise UsageError("The request is empty.")
            self._check_model(named, max_cost_usd)
            attachments = [*attachments, *await requests.mentioned(self, text)]
            handoff = None if named else (await self.route(text, catalog.roster.subagents)).handoff
            request = {
                "key": f"request{len(self._ledger.requests) + 1}",
                "text": text,
                "attachments": [to_json(attachment) for attachment in attachments],
                "specialist": named.name if named else handoff,
                "direct": bool(named),
                "schema": schema,
                "token_budget": token_budget,
                "max_cost_usd": max_cost_usd,
                "model": self.app._flags.get("model"),
            }
            self._lock = self._lock or self.app.threads._lock(self.id)
            with self._transaction():
                self._journal.add_thread(self.id, self.app.folders.root)
                for record in list(self.main.children):
                    self._abandon(record, "interrupted")
                main = self._main_task(catalog)
                main.record("assign", **request)
            return await self._run_main(main, request)

    async def resume(
        self,
        *,
        schema: Mapping[str, Any] | None = None,
        token_budget: int | None = None,
        max_cost_usd: float | None = None,
    ) -> Result:
        """Goes on with the last request, or returns its result if it was completed.

        Budgets count the whole request. Its own hold unless it ended at a limit or new ones are given.
        """
        async with self._turn:
            await self._idle()
            if not self._ledger.requests:
                raise UsageError("There is no request to resume.")
            if self.main.status == "completed" and not any(child.unfinished for child in self.main.children):
                self.app.warn("The last request was already completed.")
                self.emit(result := self._result())
                return result
            main = self._main_task(catalog := self._refresh())
            request = main.conversation.brief
            if request["model"] and "model" not in self.app._flags:
                self.app.configure(model=request["model"])
            if schema is not None:
                main.conversation.brief = {**request, "schema": schema}
            given = {"token_budget": token_budget, "max_cost_usd": max_cost_usd}
            limits = ({} if self.main.status == "limit" else dict(request)) | {
                k: v for k, v in given.items() if v is not None
            }
            self._check_model(
                catalog.roster.find(request["specialist"]) if request["direct"] else None,
                limits.get("max_cost_usd"),
            )
            return await self._run_main(main, limits)

    async def interrupt(self) -> None:
        """Stops every agent, in a way that `resume` goes on from, and waits for them."""
        for task in list(self._live.values()):
            task.stop(INTERRUPTED)
        if runners := [task.runner for task in self._live.values() if task.runner]:
            await asyncio.wait(runners)

    async def compact(self) -> None:
        """Summarises the main agent's conversation now."""
        async with self._turn:
            await self._idle()
            main = self._main_task(self._refresh())
            if len(main.conversation.messages) < 2 or main.conversation.unanswered:
                raise UsageError("There is nothing to compact until a request has finished.")
            await compact(main, main.model.context_tokens or 100_000, keep_latest=False)

    def undo(self) -> changes.Undone | None:
        """Takes back the latest request that changed something and is not yet undone, if there is one."""
        if self._live:
            raise UsageError("Agents are still running; stop them first.")
        for number, request in reversed(list(enumerate(self._ledger.requests))):
            if request.undoable:
                undone = changes.undo(request, self.app.folders.root, self._backups)
                with self._transaction():
                    self._record(MAIN, "undo", {"request": number})
                    if undone.restored:
                        text = f"The user undid your changes to: {', '.join(undone.restored)}"
                        self._record(MAIN, "mail", {"key": f"undo{number}", "text": text})
                return undone
        return None

    # Tasks

    @property
    def main(self) -> TaskRecord:
        """The root of the delegation tree, kept up to date."""
        return self._ledger.main

    @property
    def jobs(self) -> Sequence[Job]:
        """Background commands. Each has an `id`, `title` and `status`, and `str` gives its output."""
        return list(self._jobs.all.values())

    def message(self, text: str, task_id: str = MAIN) -> None:
        """From the user: steers a running agent, or continues a finished child of the main agent in the background."""
        target = self._find(task_id)
        if self._accepts_mail(target) or not target.parent:
            self._post(target, f"The user says:\n{text}")
        elif target.parent is self.main and task_id not in self._live:
            self._abandon(target, "interrupted")
            main = self._main_task(self._refresh()) if MAIN not in self._live else self._live[MAIN]
            main.assign(secrets.token_hex(4), target.agent, text, again=target, background=True)
        else:
            raise UsageError(f"{task_id} has ended, and only the agent that started it can continue it.")

    async def stop(self, task_id: str) -> None:
        """From the user: stops a subagent with its descendants, or a background command."""
        job = self._jobs.all.get(task_id)
        await (job.stop() if job else self._stop(self._find(task_id), "stopped by the user"))

    # Services for plugins

    def emit(self, event: Event) -> None:
        try:
            if self._listener:
                self._listener(event)
        except Exception as error:
            self.app.warn(f"The front end failed to show a {event.type} event: {describe(error)}")
        self.app.plugins.collect("ciri_event", thread=self, event=event)

    @property
    def attended(self) -> bool:
        """Whether anyone can be asked."""
        return self._user is not None

    async def ask(self, question: Question) -> str | None:
        """The answer, once earlier questions have theirs. None if there is nobody, or they give none."""
        if not self._user:
            return None
        async with self._questions:
            answer = await self._user.answer(question)
        if answer and question.secret:
            self.app.add_secret(answer)
        return answer

    async def may_download(self, what: str) -> bool:
        """Follows the `downloads` setting, asking at most once a thread. `what` names the thing and its size."""
        if self.app.settings.downloads != "ask" or not self._user:
            return self.app.settings.downloads == "allow"
        async with self._questions:
            if what not in self._downloads:
                self._downloads[what] = await self._user.answer(Question(f"Download {what}?", ("yes", "no"))) == "yes"
        return self._downloads[what]

    async def own(self, key: Hashable, opener: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """A connection or server that all agents share: opened on first need, and closed with the thread.

        It is entered and left in one task, and has a second to close. If it fails, the next call opens it again.
        """
        return await self._resources.own(key, opener)

    async def release(self, key: Hashable) -> None:
        """Closes something that `own` opened, if it is open."""
        await self._resources.release(key)

    def model(self, name: str | None = None) -> Model:
        """A model by any of its names, or the main one. Raises `UsageError` if it cannot be used."""
        if name not in self._models:
            self._models[name] = open_model(self, name)
        return self._models[name]

    async def route(self, text: str, subagents: Sequence[Subagent], *, follow_up: bool | None = None) -> Route:
        """What the routers make of a request. It may be a follow-up if this thread has had others."""
        return await requests.route(
            self, text, subagents, bool(self._ledger.requests) if follow_up is None else follow_up
        )

    def grants(self, agents: Sequence[Subagent]) -> list[Grant]:
        """The tools that each subagent would get. No toolset is loaded."""
        catalog = Catalog(self)
        tools = catalog.tools.values()
        return [
            Grant(
                [tool.name for tool in tools if scope.includes(tool)]
                + [f"{n}__*" for n in catalog.toolsets if scope.reaches(n)],
                scope.unknown(tools, catalog.toolsets),
            )
            for scope in map(Scope, agents)
        ]

    @property
    def results(self) -> Path:
        """A folder for long output, which agents may read in every mode. It is deleted with the thread."""
        folder = self.app.folders.core / "results" / self.id
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    # The main agent

    def _refresh(self) -> Catalog:
        """Reads settings and definitions again, and reports what is wrong with them."""
        if self._broken and not self._live:
            self._load()
        self.app.reload()
        self._models.clear()
        self._unapproved.clear()
        _ = self.app.providers  # Learns the keys, so that they are hidden from the first entry on.
        if pending := self.app.trust.pending:
            self.app.warn(f"This project is not trusted, so these are ignored: {', '.join(pending)}. See `ciri trust`.")
        catalog = Catalog(self)
        for problem in catalog.roster.problems:
            if problem.fatal:
                self.app.warn(str(problem))
        return catalog

    def _check_model(self, named: Subagent | None, max_cost_usd: float | None) -> None:
        name = model_name_for(self.app, [named] if named else [])
        if name and max_cost_usd is None:
            return  # A subagent's own model fails that subagent, as it would under any parent.
        if (model := self.model(name)).price is None and max_cost_usd is not None:
            raise UsageError(f"A cost limit cannot be kept, as no price is known for {model.name}. Use a token budget.")

    def _model_for(self, chain: Sequence[Subagent]) -> Model:
        return self.model(model_name_for(self.app, chain))

    def _main_task(self, catalog: Catalog) -> Task:
        self._main = self._main or Task(self, self.main, requests.main_agent({}), None, catalog)
        self._main.catalog = catalog
        vars(self._main).pop("model", None)
        return self._main

    async def _run_main(self, main: Task, limits: Mapping[str, Any]) -> Result:
        main.agent = requests.main_agent(limits)
        try:
            await asyncio.wait([main.start()])
        except asyncio.CancelledError:
            await self.interrupt()
            raise
        return self._last_result

    async def _idle(self) -> None:
        """Waits for a turn that the main agent took by itself."""
        while runner := self._runner_of(self.main):
            await asyncio.wait([runner])

    def _wake(self) -> None:
        if self._interactive and self._main and MAIN not in self._live and self.main.status == "completed":
            if self._turn.locked():
                asyncio.get_running_loop().call_later(0.05, self._wake)
            elif self.main._inbox:
                self._main.start()

    def _result(self) -> Result:
        main, shares = self.main, self._ledger.shares
        tasks = [
            TaskSummary(
                r.id,
                r.parent.id,
                r.agent,
                r.name,
                r.status,
                r.reason,
                list(own.changed),
                list(own.refused),
                own.usage,
            )
            for name, own in shares.items()
            if (r := self._ledger.tasks[name]).parent
        ]
        total = main._tally
        return Result(
            task=MAIN,
            status=main.status,
            reason=main.reason,
            text=self._answer_of(main),
            thread=self.id,
            changed=list(total.changed),
            refused=list(total.refused),
            unapproved=list(self._unapproved),
            usage=total.usage,
            tasks=tasks,
        )

    # The tree

    def _find(self, task_id: str) -> TaskRecord:
        if task_id not in self._ledger.tasks:
            raise UsageError(f"This thread has no task {task_id!r}.")
        return self._ledger.tasks[task_id]

    def _runner_of(self, record: TaskRecord) -> asyncio.Task[None] | None:
        return self._live[record.id].runner if record.id in self._live else None

    def _accepts_mail(self, record: TaskRecord) -> bool:
        return record.id in self._live and not self._live[record.id].outcome

    def _post(self, to: TaskRecord, text: str, sender: str | None = None) -> None:
        self._record(to.id, "mail", {"key": secrets.token_hex(4), "text": text, "sender": sender})
        if to.id in self._live:
            self._live[to.id].news.set()
        elif not to.parent:
            asyncio.get_running_loop().call_soon(self._wake)

    async def _stop(self, record: TaskRecord, reason: str) -> None:
        if runner := self._runner_of(record):
            self._live[record.id].stop(Outcome("stopped", reason))
            await asyncio.wait([runner])
        self._abandon(record, reason)

    def _abandon(self, record: TaskRecord, reason: str) -> None:
        """Ends for good a task that was interrupted, and its descendants."""
        if record.unfinished and record.id not in self._live:
            self._finish(record, Outcome("stopped", reason, self._answer_of(record)), abandoned=True)

    def _finish(self, record: TaskRecord, outcome: Outcome, **facts: Any) -> None:
        try:
            with self._transaction():
                for child in record.children if record.parent and not outcome.interrupted else ():
                    self._abandon(child, outcome.reason or "its parent ended")
                self._keep_answer(record, self._record(record.id, "end", vars(outcome) | facts).data["text"])
                if record.parent and record.background and not outcome.interrupted:
                    notice = f"The background task {record.id} ({record.name}) has ended.\n\n{self._receipt(record)}"
                    self._post(record.parent, self._fit(notice), sender=record.id)
        except CiriError as error:
            record.status, record.reason, record.interrupted = "failed", str(error), False
            self._keep_answer(record, outcome.text)
        self._announce(record)
        if not record.parent:
            self._last_result = self._result()
            self.emit(self._last_result)
            asyncio.get_running_loop().call_soon(self._wake)

    def _announce(self, r: TaskRecord) -> None:
        parent = r.parent.id if r.parent else None
        self.emit(TaskChanged(r.id, parent, r.agent, r.name, r.background, r.status, r.reason, r.seconds, r.usage))

    def _receipt(self, record: TaskRecord) -> Receipt:
        tally = record._tally
        running = [name for name in tally.jobs if name in self._jobs.all and self._jobs.all[name].status == "running"]
        text = "" if record.id in self._live else self._answer_of(record)
        return Receipt(
            record.id,
            record.status,
            record.reason,
            list(tally.changed),
            tally.commands,
            list(tally.refused),
            running,
            text,
        )

    def _keep_answer(self, record: TaskRecord, text: str) -> None:
        self._answers.pop(record.id, None)
        self._answers[record.id] = text
        if 0 < self.app.settings.subagent.max_completed < len(self._answers):
            del self._answers[next(iter(self._answers))]

    def _answer_of(self, record: TaskRecord) -> str:
        if record.id in self._answers:
            return self._answers[record.id]
        return next((str(entry.data["text"]) for entry in reversed(self._read(["end"], record.id))), "")

    # The journal

    def _load(self) -> None:
        self._lock = self._lock or self.app.threads._lock(self.id)
        self._ledger, self._main, self._broken = self.app.threads._ledger(self.id), None, None
        self._ledger.mark_interrupted()
        self._answers.clear()

    def _read(self, kinds: Collection[str], task: str) -> list[Entry]:
        return self._journal.read(self.id, kinds, task)

    def _record(self, task: str, kind: str, data: Mapping[str, Any]) -> Entry:
        """Commits an entry, then believes it."""
        entry = Entry(task, kind, time.time(), self._without_secrets(data))
        with self._transaction():
            self._journal.append(self.id, entry)
        self._ledger.apply(entry)
        return entry

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """After one failure all writes fail, so that no agent goes on with work that would be lost."""
        if self._broken:
            raise self._broken
        try:
            with self._journal.transaction():
                yield
        except JournalError as error:
            self._broken = error
            raise

    def _without_secrets(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: self._without_secrets(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._without_secrets(item) for item in value]
        return self.app.redact(value) if isinstance(value, str) else value

    def _fit(self, text: str, context_tokens: int | None = None) -> str:
        """Cuts a huge result to an excerpt, of at most a quarter of the context, that says where the rest is."""
        text, limit = self.app.redact(text), min(_LONGEST_RESULT, context_tokens or _LONGEST_RESULT)
        if len(text) <= limit:
            return text
        lines = text.count("\n") + 1
        return f"{excerpt(text, limit // 2)}\n[An excerpt. Read or grep all {lines:,} lines in {self._save(text)}]"

    def _save(self, text: str) -> Path:
        path = self.results / f"{secrets.token_hex(4)}.txt"
        write_atomically(path, text.encode(errors="replace"))
        return path
