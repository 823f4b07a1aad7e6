"""One running agent: its start, its children, and its end."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from ..context import Context
from ..errors import BudgetSpent, LimitReached, ToolError, Unavailable, describe
from ..journal import conversation
from ..journal.conversation import Conversation
from ..journal.ledger import Receipt, TaskRecord
from ..permissions.policy import Policy
from ..text import excerpt, one_line
from ..values.events import Status
from ..values.messages import Message, to_json
from ..values.models import Effort, Model
from ..values.subagents import Subagent
from ..values.tools import Tool
from .briefing import brief
from .budget import Budget, Limit, Unit
from .calls import abandon_calls
from .loop import converse
from .resolution import model_name_for
from .scheduler import Seat
from .toolbox import Toolbox
from .tree import INTERRUPTED, Outcome

if TYPE_CHECKING:
    from ..thread import Thread
    from .catalog import Catalog


class Task:
    # These are set when it starts to run.
    toolbox: Toolbox
    system_prompt: str

    def __init__(
        self, thread: Thread, state: TaskRecord, agent: Subagent, parent: Task | None, catalog: Catalog
    ) -> None:
        self.thread, self.state, self.agent, self.parent, self.catalog = thread, state, agent, parent, catalog
        self.id, self.log, self.tree = state.id, thread._log, thread._tree
        self.conversation = Conversation(self.log.read(conversation.KINDS, state.id))
        self.seat = Seat(self.tree.slots if parent else None)
        self.budget: Budget = Budget(self._own_limits(), parent.budget) if parent else Budget([])
        #: Its children that are queued or running.
        self.children: dict[str, Task] = {}
        self.runner: asyncio.Task[None] | None = None
        #: Set when mail arrives or a child ends.
        self.news = asyncio.Event()
        #: What it has so far, when that is not in its own conversation.
        self.partial = ""
        self.outcome: Outcome | None = None
        self._cancellable = False

    @property
    def chain(self) -> list[Task]:
        """Itself, then each agent above it."""
        return [self, *self.parent.chain] if self.parent else [self]

    @property
    def lineage(self) -> list[str]:
        return [task.agent.name for task in reversed(self.chain[:-1])]

    @cached_property
    def model(self) -> Model:
        return self.thread.model(model_name_for(self.thread.app, [task.agent for task in self.chain]))

    @property
    def effort(self) -> Effort | None:
        return next((task.agent.effort for task in self.chain if task.agent.effort), self.thread.app.settings.effort)

    @property
    def policy(self) -> Policy:
        return Policy(self.thread.app, self.thread._consent, self.catalog.tools, [task.agent for task in self.chain])

    @property
    def shown_tools(self) -> tuple[Tool, ...]:
        return self.toolbox.shown(self.conversation.offered)

    @property
    def schema(self) -> Mapping[str, Any] | None:
        asked: Mapping[str, Any] | None = self.conversation.brief.get("schema")
        return self.agent.output_schema if asked is None else asked

    @cached_property
    def window(self) -> int | None:
        """The size of its model's context, which a provider's refusal may correct."""
        return self.model.context_tokens

    def spent(self, unit: Unit) -> float:
        tally = self.state._tally
        return self.state._steps if unit == "steps" else tally.usage.tokens if unit == "tokens" else tally.usd

    def _own_limits(self) -> list[Limit]:
        agent, most = self.agent, self.thread.app.settings.subagent.max_steps
        amounts: dict[Unit, float | None] = {
            "steps": min(agent.max_steps or most, most),
            "tokens": agent.token_budget,
            "usd": agent.max_cost_usd,
        }
        return [Limit(u, amount, partial(self.spent, u), agent.name) for u, amount in amounts.items() if amount]

    # Its conversation

    def record(self, kind: str, /, **data: Any) -> None:
        self.conversation.apply(self.log.record(self.id, kind, **data))

    def say(self, message: Message, **facts: Any) -> None:
        self.record("message", message=to_json(message), **facts)

    async def converse(self) -> str:
        return await converse(self)

    async def expects_mail(self) -> bool:
        """Whether there is mail to read before finishing, having waited for it if children still run."""
        returns_to_prompt = self.thread._interactive and not self.parent
        if self.children and not self.state._inbox and not returns_to_prompt:
            async with self.seat.waiting():
                while self.children and not self.state._inbox:
                    self.news.clear()
                    await self.news.wait()
        for child in self.state.children:
            self.leave_for_resume(child)
        return bool(self.state._inbox)

    def read_mail(self) -> None:
        if inbox := self.state._inbox:
            with self.log.transaction():
                self.say(Message("user", "\n\n".join(mail["text"] for mail in inbox.values())))
                self.record("read", keys=list(inbox))

    # Its children

    def assign(
        self,
        key: str,
        subagent: str | Subagent,
        text: str,
        *,
        name: str = "",
        background: bool = False,
        again: TaskRecord | None = None,
        retry: bool = False,
        **details: Any,
    ) -> TaskRecord:
        """Gives work to a new child, or `again` to a finished one. A key that was used before finds its child.

        With `retry`, such a child that did not complete goes on, with its limits renewed.
        """
        ledger, limits = self.log.ledger, self.thread.app.settings.subagent
        child = ledger.assigned.get((self.id, key))
        if retry and child and not child.unfinished and child.status != "completed":
            self.log.record(child.id, "renew")
        if child and (not child.unfinished or child.id in self.children):
            return child
        agent = self.catalog.roster.find(subagent) if isinstance(subagent, str) else subagent
        if not agent:
            raise ToolError(self.catalog.roster.explain_missing(str(subagent)))
        if not child:
            if self.parent and len(self.chain) > limits.max_depth:
                raise ToolError(f"{self.agent.name} is at level {limits.max_depth} (max_depth), so it cannot delegate.")
            if limits.max_spawned and ledger.spawned >= limits.max_spawned:
                raise ToolError(
                    f"This request has used its {limits.max_spawned} subagents (max_spawned). Do the rest yourself."
                )
            if again:
                self.tree.abandon(again, "interrupted")
            child_id = again.id if again else f"t{len(ledger.tasks)}"
            names = {"parent": self.id, "agent": agent.name, "name": one_line(name, 80) or agent.name}
            with self.log.transaction(urgent=False):
                self.log.record(child_id, "assign", key=key, text=text, background=background, **names, **details)
            child = ledger.tasks[child_id]
        Task(self.thread, child, agent, self, self.catalog).start()
        return child

    async def wait_for(self, child: TaskRecord) -> Receipt:
        if runner := self.tree.runner_of(child):
            async with self.seat.waiting():
                await asyncio.wait([runner])
        return self.tree.receipt(child)

    async def result_of(self, child: TaskRecord) -> str:
        receipt = await self.wait_for(child)
        self.leave_for_resume(child)
        return str(receipt)

    def leave_for_resume(self, child: TaskRecord) -> None:
        """Raises if the request's halt cut the child short. It has no result for a model until it is resumed."""
        if child.unfinished and child.id not in self.tree.live:
            self.tree.raise_if_halted()

    # Its life

    def start(self, then: Callable[[], None] = lambda: None) -> asyncio.Task[None]:
        self.outcome, self.partial = None, ""
        self.tree.live[self.id] = self
        if self.parent:
            self.parent.children[self.id] = self
            self.state.status, self.state.reason, self.state._interrupted = "queued", "", False
            self.tree.announce(self.state)
        self.runner = asyncio.create_task(self._live(then))
        return self.runner

    def stop(self, outcome: Outcome) -> None:
        """Stops it and its descendants at once, so that none of them makes another call."""
        self.outcome = self.outcome or outcome
        self._stop_children(outcome)
        if self._cancellable and self.runner:
            self._cancellable = False
            self.runner.cancel()

    def _stop_children(self, outcome: Outcome) -> None:
        # However a request ends, it can be resumed, and its children with it.
        if not outcome.interrupted and self.parent:
            outcome = Outcome("stopped", f"the {self.agent.name} task above it ended")
        for child in self.children.values():
            child.stop(outcome if self.parent else INTERRUPTED)

    async def _live(self, then: Callable[[], None]) -> None:
        try:
            self._cancellable = True
            if not self.outcome:
                text = await self._work()
                self.outcome = self.outcome or Outcome("completed", text=text)
        except asyncio.CancelledError:
            self.outcome = self.outcome or INTERRUPTED
        except (Exception, SystemExit) as error:
            # A subagent's own `run` may have reworded the halt of its child.
            halted = isinstance(error, BudgetSpent | Unavailable) or (
                self.tree.halt and any(child.unfinished for child in self.state.children)
            )
            resumable = bool(halted and self.parent)
            status: Status = "limit" if isinstance(error, LimitReached) else "failed"
            self.outcome = self.outcome or Outcome(status, describe(error), interrupted=resumable)
        self._cancellable = False
        self.seat.leave()

        outcome = self.outcome
        if self.children and (self.parent or not self.thread._interactive):
            self._stop_children(outcome)
            await asyncio.wait([child.runner for child in self.children.values() if child.runner])
        if outcome.status != "completed":
            outcome = replace(outcome, text=self.partial or self._what_it_had())
        del self.tree.live[self.id]
        if self.parent:
            del self.parent.children[self.id]
            self.parent.news.set()
        self.tree.finish(self.state, outcome)
        then()

    async def _work(self) -> str:
        await self.seat.take()
        with self.log.transaction(urgent=bool(self.conversation.opening)):  # Else its opening follows.
            self.record("running")
        self.tree.announce(self.state)
        seconds, timer = self.agent.timeout_seconds, None
        if seconds:
            too_late = Outcome("limit", f"its time limit of {seconds:g} s passed (timeout_seconds)")
            timer = asyncio.get_running_loop().call_later(seconds, self.stop, too_late)
        try:
            await self._prepare()
            return await (self.agent.run(Context(self)) if self.agent.run else self.converse())
        finally:
            if timer:
                timer.cancel()

    async def _prepare(self) -> None:
        thread, chain = self.thread, self.chain
        if self.conversation.messages and not self.conversation.opening:
            # Earlier work is closed before the new assignment opens.
            abandon_calls(self)
            self.read_mail()
        delegates = len(chain) <= thread.app.settings.subagent.max_depth
        self.toolbox = await self.catalog.toolbox(self.agent, delegates=delegates)
        self.system_prompt = await brief(self)
        # A call that is still unanswered finds its own child again. Background children have no such call.
        for child in self.state.children:
            if child.background and child.unfinished and child.id not in self.children:
                if agent := self.catalog.roster.find(child.agent):
                    Task(thread, child, agent, self, self.catalog).start()
                else:
                    self.tree.abandon(child, self.catalog.roster.explain_missing(child.agent))

    def _what_it_had(self) -> str:
        """For an agent that did not finish: its last words, and the results that it got after them."""
        said, results = "", []
        for message in reversed(self.conversation.messages if self.conversation.opening else []):
            if message is self.conversation.opening or (said := message.text if message.role == "assistant" else ""):
                break
            if message.role == "tool" and not message.failed:
                results.append(excerpt(message.text, 2000))
        # The user asked for an answer, and raw results are none.
        latest = ["Its latest tool results:", *reversed(results[:8])] if results and self.parent else []
        return "\n\n".join(filter(None, [said, *latest]))
