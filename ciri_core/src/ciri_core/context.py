"""What a plugin's code is given while it works for an agent."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from .config.settings import Mode
from .errors import ToolError
from .journal import changes
from .journal.ledger import Receipt
from .permissions import approvals
from .permissions.rules import PathSet
from .values.events import Progressed
from .values.messages import Message
from .values.models import Model
from .values.questions import Question
from .values.subagents import Subagent
from .values.tools import Action, Effect, Tool

if TYPE_CHECKING:
    from .agents.task import Task

T = TypeVar("T")


class Context:
    """One running agent, as seen by a tool call, a prompt hook, a trainer step or a subagent's own `run`."""

    def __init__(self, task: Task, tool: Tool | None = None, call_id: str = "") -> None:
        self._task, self._tool, self._call_id = task, tool, call_id
        #: The keys of mail that this call's result delivers.
        self._delivers: list[str] = []
        self._granted: list[Action] = []
        #: Whether the user was asked about this very call, and said yes.
        self.approved = False
        self.thread = task.thread
        self.app = task.thread.app
        self.task_id: str = task.id
        self.agent: Subagent = task.agent

    # What the agent knows

    @property
    def request(self) -> str:
        """What this agent was asked to do, without attachments or earlier conversation."""
        return str(self._task.conversation.brief["text"])

    @property
    def history(self) -> Sequence[Message]:
        """Its conversation, as its model now sees it."""
        return self._task.conversation.messages

    @property
    def model(self) -> Model:
        return self._task.model

    @property
    def schema(self) -> Mapping[str, Any] | None:
        """The JSON Schema that its answer must fit, if there is one."""
        return self._task.schema

    @property
    def tools(self) -> Sequence[Tool]:
        """The tools in its scope."""
        return list(self._task.toolbox.in_scope.values())

    @property
    def subagents(self) -> Sequence[Subagent]:
        """The subagents of this request."""
        return self._task.catalog.roster.subagents

    # Permissions and questions

    @property
    def mode(self) -> Mode:
        """The run's mode, or `read-only` if this agent or one above it is."""
        return self._task.policy.mode

    @property
    def granted(self) -> bool:
        """Whether the user or an allow rule let this call through, where the mode alone would not."""
        return bool(self._granted)

    def off_limits(self, effect: Effect) -> PathSet:
        """What a search or an unasked command must not `read` or `write`.

        These are the paths of `deny` and `ask` rules and, short of `full` mode, the private ones. Test a
        resolved path with `in`, or expand `.globs`.
        """
        return self._task.policy.off_limits(effect, [a.path.resolve() for a in self._granted if a.path])

    async def permit(self, *actions: Action) -> None:
        """Gets permission for what could not be known before the call, such as where a redirect leads.

        Raises `ToolError` if it is refused. Outside a tool call, rules name the subagent in the tool's place.
        """
        await approvals.permit(approvals.Call.discovered(self, actions))

    def denies(self, action: Action) -> bool:
        """Whether this would be refused without a question. It asks nobody and records nothing."""
        return any(verdict.kind == "refused" for _, verdict in approvals.Call.discovered(self, [action]).verdicts())

    async def ask(self, text: str, *, choices: Sequence[str] = (), secret: bool = False) -> str | None:
        """The user's answer, or None if they give none. With nobody to ask, the receipt shows a refusal."""
        if not self.thread.attended:
            self._task.record("refused", what=self._tool.name if self._tool else self.agent.name)
            return None
        async with self._task.seat.waiting():
            answer = await self.thread.ask(Question(text, choices, secret, self._task.lineage, self.task_id))
        if answer and not secret:
            self._task.record("said", text=answer)
        return answer

    def progress(self, label: str, done: float, total: float | None = None) -> None:
        self.thread.emit(Progressed(self.task_id, label, done, total))

    # Files

    def path(self, text: str) -> Path:
        """The absolute path that a model or user means."""
        if "\0" in text:
            raise ToolError("A path cannot hold a NUL character.")
        return self.app.folders.cwd / (Path(text).expanduser() if text.partition("/")[0] == "~" else text)

    def saw(self, path: Path) -> None:
        """Notes that the agent read this file, so that it cannot later write over someone else's change."""
        changes.note_read(self._task, path.resolve())

    def write(self, path: Path, data: bytes | None, *, mode: int | None = None) -> None:
        """Replaces a file atomically, or deletes it, in a way that receipts list and `ciri undo` takes back.

        The call must have been permitted. Raises `ToolError` if the file changed since this agent saw it.
        """
        changes.write(self._task, path.resolve(), data, mode)

    # Work that takes longer than a call

    def start_background(self, title: str, work: Coroutine[Any, Any, str], peek: Callable[[], str]) -> str:
        """Runs something like a server until it ends, is stopped, or the thread closes. Returns its id.

        `check_background` shows `peek()`, and what `work` returned once it has.
        """
        return self._task.tree.jobs.start(self._task, title, work, peek)

    async def delegate(
        self,
        subagent: str | Subagent,
        description: str,
        *,
        key: str,
        name: str = "",
        schema: Mapping[str, Any] | None = None,
    ) -> Receipt:
        """Runs a subagent to its end. On resuming, the same `key` finds the same child, and lets it finish."""
        key = f"{self._call_id or self._task.conversation.brief['key']}:{key}"
        child = self._task.assign(key, subagent, description, name=name, retry=True, schema=schema)
        receipt = await self._task.wait_for(child)
        if self._tool:
            self._task.leave_for_resume(child)
        return receipt

    async def once(self, key: str, work: Callable[[], Awaitable[T]]) -> T:
        """The result of `work`, which must be plain JSON. After a crash it is read back, not done again."""
        memos = self._task.conversation.memos
        key = f"{self._call_id or self._task.conversation.brief['key']}:{key}"
        if key not in memos:
            self._task.record("memo", key=key, value=await work())
        result: T = memos[key]
        return result

    def keep_partial(self, text: str) -> None:
        """For a subagent's own `run`: what to return if it then fails, hits a limit or is stopped."""
        self._task.partial = text

    async def converse(self) -> str:
        """For a subagent's own `run`: runs the ordinary model loop, and returns the answer."""
        return await self._task.converse()
