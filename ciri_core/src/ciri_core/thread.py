"""An open conversation: what a front end drives, and what owns everything that runs in it."""

from __future__ import annotations

import secrets
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Self, TypeVar

from .agents.catalog import Catalog, Grant
from .agents.jobs import Job
from .agents.main_agent import MainAgent
from .agents.outages import Pause
from .agents.resolution import open_model
from .agents.resources import Resources
from .agents.routing import read_for_user, route
from .agents.tree import Tree
from .app import App
from .errors import UsageError, describe
from .journal.changes import Undone, undo_latest
from .journal.ledger import TaskRecord
from .journal.logbook import Logbook
from .permissions.policy import Consent
from .values.events import MAIN, Event, Notice, Result
from .values.extensions import Route
from .values.messages import Attachment
from .values.models import Model
from .values.questions import Question, User
from .values.subagents import Subagent

T = TypeVar("T")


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
        self.id = app.threads.find(id) if id else secrets.token_hex(6)
        self._listener, self._user, self._interactive = listener, user, interactive
        self._warned_through = app._on_warning
        self._log = Logbook(app, self.id)
        self._main = MainAgent(self)
        self._tree = Tree(self._log, self.emit, self._main.wake_soon)
        self._resources = Resources(app.warn)
        self._models: dict[str | None, Model] = {}
        self._pauses: defaultdict[str, Pause] = defaultdict(Pause)
        self._consent = Consent()
        if id:
            self._log.load()

    async def __aenter__(self) -> Self:
        if self._listener:
            self.app._on_warning = lambda text: self.emit(Notice(MAIN, text))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._interactive = False  # Nothing may wake the main agent now.
        try:
            await self.interrupt()
            await self._resources.close()
        finally:
            self.app._on_warning = self._warned_through
            self._log.close()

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
        terms = {"schema": schema, "token_budget": token_budget, "max_cost_usd": max_cost_usd}
        return await self._main.run(text, agent, attachments, terms)

    async def resume(
        self,
        *,
        schema: Mapping[str, Any] | None = None,
        token_budget: int | None = None,
        max_cost_usd: float | None = None,
    ) -> Result:
        """Goes on with the last request, or returns its result if it was completed.

        A budget that is given here counts the whole request. Otherwise the request keeps its own, and if it had
        reached one, it gets the same amount again.
        """
        return await self._main.resume({"schema": schema, "token_budget": token_budget, "max_cost_usd": max_cost_usd})

    async def interrupt(self) -> None:
        """Stops every agent, in a way that `resume` goes on from, and waits for them."""
        await self._tree.interrupt()

    async def compact(self) -> None:
        """Summarises the main agent's conversation now."""
        await self._main.compact()

    def undo(self) -> Undone | None:
        """Takes back the latest request that changed something and is not yet undone, if there is one."""
        if self._tree.live:
            raise UsageError("Agents are still running; stop them first.")
        return undo_latest(self._log, self.app.folders)

    # Tasks

    @property
    def main(self) -> TaskRecord:
        """The root of the delegation tree, kept up to date."""
        return self._log.ledger.main

    @property
    def jobs(self) -> Sequence[Job]:
        """Background commands."""
        return list(self._tree.jobs.all.values())

    def message(self, text: str, task_id: str = MAIN) -> None:
        """From the user: steers a running agent, or continues the main agent's finished child in the background."""
        if not self._log.ledger.requests:
            raise UsageError("There is no agent to message before the first request.")
        target = self._find(task_id)
        if self._tree.accepts_mail(target) or not target.parent:
            self._tree.post(target, f"The user says:\n{text}")
        elif target.parent is self.main and task_id not in self._tree.live:
            self._main.continue_child(target, text)
        else:
            raise UsageError(f"{task_id} has ended, and only the agent that started it can continue it.")
        self._log.record(task_id, "said", text=text)

    async def stop(self, task_id: str) -> None:
        """From the user: stops a subagent with its descendants, or a background command."""
        job = self._tree.jobs.all.get(task_id)
        await (job._stop() if job else self._tree.stop(self._find(task_id), "stopped by the user"))

    def _find(self, task_id: str) -> TaskRecord:
        if task_id not in self._log.ledger.tasks:
            raise UsageError(f"This thread has no task {task_id!r}.")
        return self._log.ledger.tasks[task_id]

    # The user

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

    @property
    def user_texts(self) -> Sequence[str]:
        """All that came from the user and no model: requests, attachments, steering and open answers."""
        return self._log.ledger.user_texts

    async def ask(self, question: Question) -> str | None:
        """The answer, once earlier questions have theirs. None if there is nobody, or they give none."""
        if not self._user:
            return None
        async with self._consent.queue:
            answer = await self._user.answer(question)
        if answer and question.secret:
            self.app.add_secret(answer)
        return answer

    async def may_download(self, what: str) -> bool:
        """Follows the `downloads` setting, asking at most once a thread. `what` names the thing and its size."""
        if self.app.settings.downloads != "ask" or not self._user:
            return self.app.settings.downloads == "allow"
        answers = self._consent.downloads
        async with self._consent.queue:
            if what not in answers:
                answers[what] = await self._user.answer(Question(f"Download {what}?", ("yes", "no"))) == "yes"
        return answers[what]

    # What plugins share

    async def own(self, key: Hashable, opener: Callable[[], AbstractAsyncContextManager[T]], *, grace: float = 1) -> T:
        """A connection or server that all agents share: opened on first need, and closed with the thread.

        It is entered and left in one task, and is cancelled if closing takes over `grace` seconds. If it fails,
        the next call opens it again.
        """
        return await self._resources.own(key, opener, grace)

    async def release(self, key: Hashable) -> None:
        """Closes something that `own` opened, if it is open."""
        await self._resources.release(key)

    def model(self, name: str | None = None) -> Model:
        """A model by any of its names, or the main one. Raises `UsageError` if it cannot be used."""
        name = name or self.app.settings.model
        if name not in self._models:
            self._models[name] = open_model(self, name)
        return self._models[name]

    async def route(self, text: str, subagents: Sequence[Subagent], *, follow_up: bool | None = None) -> Route:
        """What the routers make of a request. It may be a follow-up if this thread has had others."""
        return await route(self, text, subagents, bool(self._log.ledger.requests) if follow_up is None else follow_up)

    async def read(self, path: Path) -> Attachment:
        """A file that the user attaches, as the `read_file` tool gives it. Raises `ToolError` as that does."""
        return await read_for_user(self, path)

    def grants(self, agents: Sequence[Subagent]) -> list[Grant]:
        """The tools that each subagent would get. No toolset is loaded."""
        return list(map(Catalog(self).grant, agents))

    @property
    def results(self) -> Path:
        """A folder for long output, which agents may read in every mode. It is deleted with the thread."""
        return self._log.results
