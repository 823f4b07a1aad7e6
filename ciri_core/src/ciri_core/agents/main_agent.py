"""The main agent's turns: a new request, a resumed one, and waking for mail."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..errors import UsageError
from ..journal.ledger import TaskRecord
from ..values.events import MAIN, Notice, Result
from ..values.messages import Attachment, to_json
from ..values.subagents import Subagent
from .budget import Budget
from .catalog import Catalog
from .ceilings import grant_again, request_budget
from .compaction import compact
from .handoff import answer_request
from .prompts import read_prompt
from .resolution import model_name_for
from .routing import addressee, mentioned
from .task import Task

if TYPE_CHECKING:
    from ..thread import Thread

_UNITS = {"token_budget": "tokens", "max_cost_usd": "usd"}


class MainAgent:
    def __init__(self, thread: Thread) -> None:
        self._thread, self._app, self._log = thread, thread.app, thread._log
        self._task: Task | None = None
        self._turn = asyncio.Lock()

    async def run(
        self, text: str, agent: str | None, attached: Sequence[Attachment], terms: Mapping[str, Any]
    ) -> Result:
        async with self._taking_turn() as main:
            thread, roster = self._thread, main.catalog.roster
            if not thread._tree.live:  # A resumed request may have had another folder.
                self._app.folders = self._app._own_folders
            named, text = addressee(text, agent, roster)
            if not text.strip() and not attached and not (named and named.run):
                raise UsageError("The request is empty.")
            self._check_model(named, terms["max_cost_usd"])
            attached = [*attached, *await mentioned(thread, text)]
            specialist = named.name if named else (await thread.route(text, roster.subagents)).handoff
            with self._log.transaction():
                for child in main.state.children:
                    thread._tree.abandon(child, "interrupted")
                main.record(
                    "assign",
                    key=f"request{len(self._log.ledger.requests) + 1}",
                    text=text,
                    attachments=[to_json(attachment) for attachment in attached],
                    specialist=specialist,
                    direct=bool(named),
                    model=self._app._flags.get("model"),
                    effort=self._app._flags.get("effort"),
                    cwd=self._app.folders.show(self._app.folders.cwd),
                    **terms,
                )
            return await self._work(main)

    async def resume(self, terms: Mapping[str, Any]) -> Result:
        async with self._taking_turn() as main:
            request, state = main.conversation.brief, main.state
            if not request:
                raise UsageError("There is no request to resume.")
            completed = state.status == "completed" and not any(child.unfinished for child in state.children)
            if terms["schema"] not in (None, request["schema"]) and (completed or request["direct"]):
                raise UsageError("It is too late to change this request's schema. Ask again, with --continue.")
            if completed:
                self._app.warn("The last request was already completed.")
                return self._report()
            given = self._app._flags
            self._app.configure(
                model=given.get("model", request["model"]), effort=given.get("effort", request.get("effort"))
            )
            flags = {flag: self._app._flags.get(flag) for flag in ("model", "effort")}
            amended = {k: v for k, v in {**flags, **terms}.items() if v is not None}
            # An amount that is given now counts the whole request.
            restated = {unit for term, unit in _UNITS.items() if term in amended}
            amended["granted_at"] = {u: at for u, at in request.get("granted_at", {}).items() if u not in restated}
            named = main.catalog.roster.find(request["specialist"]) if request["direct"] else None
            self._check_model(named, {**request, **amended}["max_cost_usd"])
            self._return_to(request.get("cwd", "."))
            main.record("amend", **amended, reached=None)
            for limit in request_budget(main).limits:
                reached = limit.unit == request.get("reached") or limit.spent() >= limit.start + limit.amount
                if reached and limit.unit not in restated:
                    grant_again(main, limit)
                    self._thread.emit(Notice(MAIN, f"The request had reached its {limit}. It has that much again."))
            return await self._work(main)

    async def compact(self) -> None:
        async with self._taking_turn() as main:
            if len(main.conversation.messages) < 2 or main.conversation.unanswered:
                raise UsageError("There is nothing to compact until a request has finished.")
            main.budget, main.outcome = Budget([]), None
            await compact(main, main.window or 100_000, None)

    def continue_child(self, child: TaskRecord, text: str) -> None:
        main = self._thread._tree.live.get(MAIN) or self._refresh()
        if not self._thread._tree.live:
            main.budget = request_budget(main)
        main.assign(secrets.token_hex(4), child.agent, text, again=child, background=True)

    def wake_soon(self) -> None:
        """In an interactive thread, has an idle main agent read its mail."""
        if self._thread._interactive:
            asyncio.get_running_loop().call_soon(self._wake)

    def _wake(self) -> None:
        main, idle = self._task, MAIN not in self._thread._tree.live and not self._turn.locked()
        if main and idle and self._thread._interactive and main.state.status == "completed" and main.state._inbox:
            self._start(main)

    @asynccontextmanager
    async def _taking_turn(self) -> AsyncIterator[Task]:
        try:
            async with self._turn:
                if woken := self._thread._tree.runner_of(self._thread.main):
                    await asyncio.wait([woken])
                yield self._refresh()
        finally:
            self.wake_soon()

    def _refresh(self) -> Task:
        """Reads settings and definitions again, and reports what is wrong with them."""
        thread, app = self._thread, self._app
        app.reload()
        thread._models.clear()
        thread._consent.missing.clear()
        thread._tree.lift_halt()
        if not thread._tree.live:
            parallel = app.settings.subagent.max_parallel
            thread._tree.slots = asyncio.Semaphore(parallel) if parallel else None
            if self._log.broken:
                self._log.load()
                self._task = None
        _ = app.providers  # Their keys must be known, to be hidden, before anything is recorded.
        if pending := app.trust._ignored:
            app.warn(f"This project is not trusted, so these are ignored: {', '.join(pending)}. See `ciri trust`.")
        catalog = Catalog(thread)
        for problem in catalog.roster.problems:
            if problem.fatal:
                app.warn(str(problem))
        for rule in catalog.idle_rules():
            app.warn(f"The rule {rule} names no tool, so it has no effect.")
        self._task = self._task or Task(thread, thread.main, _definition(), None, catalog)
        self._task.catalog = catalog
        vars(self._task).pop("model", None)
        vars(self._task).pop("window", None)
        return self._task

    def _check_model(self, named: Subagent | None, max_cost_usd: float | None) -> None:
        name = model_name_for(self._app, [named] if named else [])
        if name and max_cost_usd is None:
            return  # A subagent's own model fails that subagent, as it would under any parent.
        if (model := self._thread.model(name)).price is None and max_cost_usd is not None:
            raise UsageError(f"A cost limit cannot be kept, as no price is known for {model.name}. Use a token budget.")

    def _return_to(self, folder: str) -> None:
        """The agents' relative paths start where their request was made."""
        folders = self._app._own_folders
        if not (cwd := folders.root / folder).is_dir():
            raise UsageError(f"The request was made in {cwd}, which is gone. Make that folder again to resume it.")
        self._app.folders = replace(folders, cwd=cwd)
        if cwd != folders.cwd:
            self._app.warn(f"Going on in {cwd}, where the request was made.")

    def _report_lost_commands(self, main: Task) -> None:
        """The agents were told that their background commands run, and those ended with an earlier process."""
        tree, key = self._thread._tree, f"jobs{self._log.ledger.jobs}"
        if not self._log.ledger.jobs or tree.jobs.all or key in main.conversation.memos:
            return
        with self._log.transaction():
            main.record("memo", key=key, value=None)
            for task in main.state.walk():
                if task is main.state or (task.unfinished and task._tally.jobs):
                    tree.post(task, "ciri was restarted, so no background command that was started earlier still runs.")

    async def _work(self, main: Task) -> Result:
        self._report_lost_commands(main)
        main.budget = request_budget(main)
        try:
            await asyncio.wait([self._start(main)])
        except asyncio.CancelledError:
            await self._thread.interrupt()
            raise
        return self._result()

    def _start(self, main: Task) -> asyncio.Task[None]:
        def ended() -> None:
            self._report()
            self.wake_soon()

        return main.start(then=ended)

    def _report(self) -> Result:
        self._thread.emit(result := self._result())
        return result

    def _result(self) -> Result:
        main = self._thread.main
        return Result(
            task=MAIN,
            status=main.status,
            reason=main.reason,
            text=self._log.answer_of(MAIN),
            thread=self._thread.id,
            changed=list(main._tally.changed),
            refused=list(main._tally.refused),
            unapproved=list(self._thread._consent.missing),
            usage=main._tally.usage,
            tasks=(tasks := self._log.ledger.summaries()),
            failed=sum(task.status in ("failed", "limit") for task in tasks),
        )


def _definition() -> Subagent:
    return Subagent(
        name=MAIN,
        description="",
        system_prompt=read_prompt("main"),
        tools=["all"],
        without_tools=["browser"],
        run=answer_request,
        source="built-in",
    )
