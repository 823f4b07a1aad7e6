"""An agent's conversation, retold briefly enough for a small model, and the moves that are open to it."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ciri_core import Message, Prompt, Subagent, Tool, excerpt

from . import digest, moves
from .moves import ANSWER, Move

#: The key of `Message.extra` that holds the model's own line.
SAID = "local_move"

# The standing prompt does these agents' jobs in fewer words than their own.
_GENERALISTS = ("main", "explore", "general", "coordinator")
_CHANGING_TOOLS = ("write_file", "edit_file", "execute")
_COVERED_TOOLS = ("ls", "glob", "grep", "read_file")
_MOST_STEPS = 4
_MOST_LISTED = 8
_ASKS_WHERE = re.compile(r"\b(where|(which|what) (file|module|function|method))\b", re.IGNORECASE)
_FUNCTION = re.compile(r".+?:\d+: (\w+ )*(def|fn|func|function) ")


@cache
def standing_prompt() -> list[dict[str, str]]:
    """Instructions and worked examples. All agents share them, so the model reads them once."""
    system, *rest = re.split(r"(?m)^## (\w+)$", Path(__file__).with_name("prompt.md").read_text(encoding="utf-8"))
    turns = zip(["system", *rest[::2]], [system, *rest[1::2]], strict=True)
    return [{"role": role, "content": text.strip()} for role, text in turns]


@dataclass
class _Step:
    said: str
    reply: Message
    results: list[Message] = field(default_factory=list)


class Dialogue:
    def __init__(self, prompt: Prompt) -> None:
        self._context = context = prompt.context
        self._messages, self._tools = prompt.messages, {tool.name: tool for tool in prompt.tools}
        self._instructions = "" if context.agent.name in _GENERALISTS else prompt.system
        # A compaction may have taken the message that opened this request.
        opened = [n for n, m in enumerate(self._messages) if m.role == "user" and m.text.startswith(context.request)]
        self._start = opened[-1] if opened else 0
        self._turns: list[_Step | Message] = []
        for message in self._messages[self._start :]:
            if message.role == "tool" and isinstance(step := self._turns[-1], _Step):
                step.results.append(message)
            else:
                self._turns.append(_Step(_said(message), message) if message.calls else message)
        self._steps = [turn for turn in self._turns if isinstance(turn, _Step)]
        self._earlier = [m for m in self._messages[: self._start] if m.role != "tool" and not m.calls]

    @property
    def has_tools(self) -> bool:
        return bool(self._extra_tools() or self._subagents() or self._tools.keys() & {"ls", "grep", "read_file"})

    def chat(self) -> list[dict[str, str]]:
        """Of earlier requests it keeps only what was asked and answered."""
        turns = [(m.role, f"{ANSWER}: {m.text}" if m.role == "assistant" else m.text) for m in self._earlier]
        notes = [self._instructions, *(move.help for move in self._delegation())]
        if extra := self._extra_tools():
            notes.append("\n".join(["You can also reply with:", *(moves.use(tool).help for tool in extra)]))
        turns += [("user", note) for note in notes if note]
        for turn in self._turns:
            if isinstance(turn, _Step):
                turns += [("assistant", turn.said), ("user", self._outcome(turn))]
            else:
                turns.append((turn.role, f"{ANSWER}: {turn.text}" if turn.role == "assistant" else turn.text))
        return alternating(turns)

    def open_moves(self) -> list[Move]:
        context, said = self._context, [step.said for step in self._steps]
        answer = moves.answer(context.schema)
        if len(said) >= _MOST_STEPS or len(set(said)) < len(said):
            return [answer]
        others = [moves.use(tool) for tool in self._extra_tools()]
        if self._subagents():
            # Left to choose, it makes up the answer to a third of all questions.
            if self._is_unread() and context.request.rstrip().endswith("?"):
                return self._delegation()
            # It leaves the searching to others, and reads only what it may have to change.
            looks = [move for move in self._looks(said) if others and move.verb == "read"]
            return [*(self._delegation() if len(self._turns) == 1 else ()), *looks, *others, answer]
        looks = self._looks(said)
        reads = [move for move in looks if move.verb == "read"]
        if reads and self._found_only_a_heading():
            return reads
        # An explorer that has not looked can only guess.
        unseen = context.agent.name == "explore" and self._is_unread()
        return [*looks, *others, *(() if unseen else (answer,))] or [answer]

    def _is_unread(self) -> bool:
        """Whether it has the bare request, with no result or attachment to answer from."""
        return not self._steps and self._messages[-1].text == self._context.request

    def _found_only_a_heading(self) -> bool:
        """Whether its one search led to a function's first line. It would rather make up the body than read it."""
        if [step.reply.calls[0].name for step in self._steps] != ["grep"] or _ASKS_WHERE.search(self._context.request):
            return False
        return bool(_FUNCTION.match(self._outcome(self._steps[0])))

    def _looks(self, said: Sequence[str]) -> list[Move]:
        mentions = [word.rstrip(".") for word in re.findall(r"[\w./-]+", self._context.request)]
        hits: list[str] = []
        for step in self._steps:
            call, shown = step.reply.calls[0], self._outcome(step)
            if call.name == "grep":
                hits += re.findall(r"(?m)^(.+?:\d+): ", shown)
            elif call.name == "ls":
                mentions += (str(Path(str(json.loads(call.arguments).get("path", "")), n)) for n in shown.splitlines())
        files, folders = moves.known_paths(self._context, filter(None, mentions))
        places = [place for place in dict.fromkeys([*hits, *files]) if f"read: {place}" not in said]
        folders = [folder for folder in folders if f"ls: {folder}" not in said]
        return [
            *([moves.search()] if "grep" in self._tools else ()),
            *([moves.read(places)] if places and "read_file" in self._tools else ()),
            *([moves.list_folder(folders)] if folders and "ls" in self._tools else ()),
        ]

    def _outcome(self, step: _Step) -> str:
        texts, tool = [result.text for result in step.results], step.reply.calls[0].name
        if tool == "grep":
            return digest.hits(texts, f"{self._context.request} {step.said.partition(':')[2]}")
        if tool == "task" and re.match(
            r"task_id: \w+\nstatus: completed\nchanged: none\n.*\nrefused: none\n", texts[0]
        ):
            return texts[0].partition("\n\n")[2]
        if hit := re.fullmatch(r"read: .+:(\d+)", step.said):
            texts = [digest.block(texts[0], int(hit[1]))]
        return digest.page("\n".join(texts), self._context.request)

    def _subagents(self) -> list[Subagent]:
        """`explore` and the user's own. The other built-in ones need a larger model."""
        context = self._context
        useful = (a for a in context.subagents if a.listed and (a.name == "explore" or a.source != "built-in"))
        others = [agent for agent in useful if agent.name != context.agent.name and "task" in self._tools]
        asked = set(digest.words(context.request))
        others.sort(key=lambda a: (a.name != "explore", -len(asked & {*digest.words(f"{a.name} {a.description}")})))
        return others[:_MOST_LISTED]

    def _delegation(self) -> list[Move]:
        if not (subagents := self._subagents()):
            return []
        before = "\n".join(f"{message.role}: {excerpt(message.text, 500)}" for message in self._earlier[-2:])
        job = self._messages[self._start].text
        return [moves.delegate(subagents, f"Earlier:\n{before}\n\nNow: {job}" if before else job)]

    def _extra_tools(self) -> list[Tool]:
        """Those that the agent names, or the few that edit and run. All but readers need a mode to be set."""
        context = self._context
        may_change = "mode" in context.app.settings.model_fields_set and context.mode != "read-only"
        named = context.agent.tools is not None and "all" not in map(str.casefold, context.agent.tools)
        return [
            tool
            for tool in self._tools.values()
            if tool.name not in _COVERED_TOOLS and tool.family != "delegation"
            if (named or tool.name in _CHANGING_TOOLS) and (may_change or set(tool.effects) <= {"read"})
        ][:_MOST_LISTED]


def plain_chat(prompt: Prompt) -> list[dict[str, str]]:
    return alternating([("system", prompt.system), *((m.role, m.text or _said(m)) for m in prompt.messages)])


def alternating(turns: Sequence[tuple[str, str]]) -> list[dict[str, str]]:
    """Some chat templates refuse two turns in a row from one side."""
    chat: list[dict[str, str]] = []
    for speaker, text in turns:
        role = "user" if speaker == "tool" else speaker
        if chat and chat[-1]["role"] == role:
            chat[-1]["content"] += f"\n\n{text}"
        else:
            chat.append({"role": role, "content": text})
    return chat


def _said(reply: Message) -> str:
    """Another model may have made these calls, earlier in the thread."""
    return reply.extra.get(SAID) or "\n".join(f"{call.name}: {excerpt(call.arguments, 300)}" for call in reply.calls)
