"""The kernel's questions and approvals, as lines that the user answers. Nothing happens before Enter."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from ciri_core import Approval, Decision, Event, Question, TaskRecord, printable

from . import reports


@dataclass(frozen=True)
class Option:
    #: What to type for it.
    keys: Sequence[str]
    label: str
    #: More words may follow the key.
    takes_words: bool = False


@dataclass(frozen=True)
class Ask:
    """One line to get from the user. Its texts are safe to print."""

    title: str
    body: str = ""
    syntax: Literal["text", "diff", "command"] = "text"
    #: If there are any, the answer must pick one.
    options: Sequence[Option] = ()
    problem: str = ""
    secret: bool = False
    #: Text for the user to edit.
    initial: str = ""
    #: The task that waits for an approval. Esc interrupts then, where it otherwise declines to answer.
    task: str = ""

    def pick(self, typed: str) -> tuple[int, str] | None:
        """The position of the option that the text picks, and the words after its key."""
        whole = typed.strip()
        first, *rest = re.split(r"[\s,:]+", whole, maxsplit=1)
        for index, option in enumerate(self.options):
            keys = [key.casefold() for key in option.keys]
            if whole.casefold() in keys:
                return index, ""
            if option.takes_words and first.casefold() in keys:
                return index, "".join(rest)
        return None

    def objection(self, typed: str) -> str:
        """Why this text is no answer, or nothing."""
        if not self.options or self.pick(typed):
            return ""
        keys = [option.keys[0] for option in self.options]
        return f"Answer with {', '.join(keys) if len(keys) < 7 else f'{keys[0]} to {keys[-1]}'}."


class Front(Protocol):
    """A way to show a thread's work and to ask: live panels, or plain lines."""

    def listen(self, event: Event) -> None: ...

    def show(self, text: str, style: str = "") -> None:
        """Prints anyone's text for good. The style is rich's."""

    async def ask(self, ask: Ask) -> str | None:
        """A line to which `ask` has no objection, or None if the user gives none."""


class TerminalUser:
    """The kernel's `User`, at a front. `main` gives the root of the thread's delegation tree."""

    def __init__(self, front: Front, main: Callable[[], TaskRecord]) -> None:
        self._front, self._main = front, main
        self._last_edit = ""

    async def answer(self, question: Question) -> str | None:
        path = self._path_to(question.task)
        title, options = f"{' > '.join(path)} asks" if path else "Question", _options_for(question.choices)
        ask = Ask(title, printable(question.text), options=options, secret=question.secret)
        typed = await self._front.ask(ask)
        picked = ask.pick(typed or "")
        answer = question.choices[picked[0]] if picked else (typed or "").strip() or None
        shown = "(no answer)" if answer is None else "(hidden)" if question.secret else answer
        opening = reports.line(question.text.partition("\n\n")[0])
        self._front.show(f"? {opening} → {shown}", "dim")
        return answer

    async def decide(self, approval: Approval) -> Decision:
        rules = reports.listed(approval.rules, 100)
        options = {
            "approve": Option(("y", "yes", "approve"), "approve"),
            "always": Option(("a", "always"), f"always, in this thread: {rules}"),
            "always_in_project": Option(("p", "project"), "always, in this project"),
            "edit": Option(("e", "edit"), "edit"),
            "reject": Option(("n", "no", "reject"), "reject (or: n REASON)", takes_words=True),
        }
        path, preview = self._path_to(approval.task), approval.preview or _as_json(approval.arguments)
        is_command = isinstance(approval.arguments.get("command"), str)
        is_diff = not is_command and re.search(r"^@@ ", preview, re.MULTILINE)
        ask = Ask(
            f"{' > '.join(path) or 'ciri'} asks to use {reports.line(approval.tool)}",
            printable(preview),
            "diff" if is_diff else "command" if is_command else "text",
            [options[choice] for choice in approval.choices],
            problem=printable(f"The edit was not taken: {approval.problem}") if approval.problem else "",
            task=approval.task,
        )
        while picked := ask.pick(await self._front.ask(ask) or ""):
            choice = approval.choices[picked[0]]
            if choice != "edit":
                verdict = "✗ rejected" if choice == "reject" else "✓ approved"
                what = reports.call(approval.tool, approval.arguments)
                self._front.show(f"{verdict}{f' for {path[-1]}' if path else ''}: {reports.line(what)}", "dim")
                return Decision(choice, reason=picked[1])
            if edited := await self._edit(approval, is_command):
                return Decision("edit", arguments=edited)
            ask = replace(ask, problem="")
        return Decision("reject")

    def _path_to(self, task_id: str) -> list[str]:
        """The titles of the panels from the outermost to this task's, which also names its subagent."""
        task = next(task for task in self._main().walk() if task.id == task_id)
        path: list[str] = []
        while task.parent:
            path.insert(0, reports.line(task.name or task.agent, 40) if path else reports.title(task.name, task.agent))
            task = task.parent
        return path

    async def _edit(self, approval: Approval, is_command: bool) -> str | None:
        """The new arguments. A command is edited as it is, and all else as JSON."""
        original = approval.arguments["command"] if is_command else _as_json(approval.arguments)
        title = f"Edit the {'command' if is_command else 'arguments'}; Enter runs the result"
        typed = await self._front.ask(Ask(title, initial=self._last_edit if approval.problem else original))
        if not typed or not typed.strip():
            return None
        self._last_edit = typed
        return json.dumps({**approval.arguments, "command": typed}) if is_command else typed


def _as_json(arguments: Mapping[str, Any]) -> str:
    return json.dumps(dict(arguments), indent=2, ensure_ascii=False)


def _options_for(choices: Sequence[str]) -> list[Option]:
    """Choices go by number, or by their first letters if they are yes and no. Their own words work too."""
    if sorted(choices) == ["no", "yes"]:
        return [Option((choice[0], choice), choice) for choice in choices]
    first_words = [choice.partition(" ")[0] for choice in choices]
    options = []
    for number, (choice, word) in enumerate(zip(choices, first_words, strict=True), 1):
        names = [choice, word] if first_words.count(word) == 1 else [choice]
        options.append(Option((str(number), *(name for name in names if not name.isdigit())), reports.line(choice)))
    return options
