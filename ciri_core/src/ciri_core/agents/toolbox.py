"""Which tools an agent may use, and which of those its model is shown."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ..context import Context
from ..permissions.rules import Rule
from ..text import one_line
from ..values.subagents import Subagent
from ..values.tools import Action, Tool, tool

_OPT_IN_FAMILIES = ("delegation", "browser")
# Toolsets' tools are all shown up to this many. Beyond it, the model searches.
_FEW = 24
# The most that searches keep on show. Providers take 128 tools in all.
_MOST_FOUND = 64
_FOUND_AT_ONCE = 8


class Scope:
    """A subagent's `tools` and `without_tools`."""

    def __init__(self, agent: Subagent) -> None:
        self._default = agent.tools is None
        self._given = [Rule.parse("*" if text.casefold() == "all" else text) for text in agent.tools or ()]
        self._taken = [Rule.parse(text) for text in agent.without_tools]

    def includes(self, tool: Tool) -> bool:
        if any(rule.names(tool) and rule.is_whole for rule in self._taken):
            return False
        return tool.family not in _OPT_IN_FAMILIES if self._default else any(r.names(tool) for r in self._given)

    def covers(self, tool: Tool, action: Action, root: Path) -> bool:
        """Whether a tool that was narrowed, as in `execute(git:*)`, may do this."""
        if any(rule.names(tool) and rule.matches(action, root, restricts=True) for rule in self._taken):
            return False
        given = [rule for rule in self._given if rule.names(tool)]
        if any(rule.pattern for rule in given):  # `all` does not widen it again.
            given = [rule for rule in given if rule.pattern or "*" not in rule.tool]
        return not given or action.implied or any(rule.matches(action, root, restricts=False) for rule in given)

    def narrowing(self, tool: Tool) -> str:
        """For the end of a refusal, so that the model can try what is allowed."""
        narrowed = [str(rule) for rule in self._given if rule.pattern and rule.names(tool)]
        return f", which is {', '.join(narrowed)}" if narrowed else ""

    def reaches(self, toolset: str) -> bool:
        """Whether any tool of this toolset could be included."""
        return self._default or any(_reaches(rule, toolset) for rule in self._given)

    def unknown(self, tools: Iterable[Tool], toolsets: Iterable[str]) -> list[str]:
        """The names that grant nothing."""
        tools, toolsets = list(tools), list(toolsets)
        return [
            rule.tool
            for rule in self._given
            if not any(map(rule.names, tools)) and not any(_reaches(rule, toolset) for toolset in toolsets)
        ]


def _reaches(rule: Rule, toolset: str) -> bool:
    start, separator, _ = rule.tool.partition("__")
    return fnmatchcase(toolset, start) if separator else "*" in start and fnmatchcase(f"{toolset}__", start)


class Toolbox:
    def __init__(self, scope: Scope, tools: Iterable[Tool] = (), from_toolsets: Iterable[Tool] = ()) -> None:
        self.scope = scope
        many = {tool.name: tool for tool in from_toolsets if scope.includes(tool)}
        self.searchable = many if len(many) > _FEW else {}
        plain = {tool.name: tool for tool in tools if scope.includes(tool) and tool is not find_tools}
        self.in_scope: dict[str, Tool] = plain | ({find_tools.name: find_tools} if self.searchable else {}) | many
        self._always = tuple(tool for name, tool in self.in_scope.items() if name not in self.searchable)
        self._shown = (0, self._always)

    def shown(self, offered: Mapping[str, None]) -> tuple[Tool, ...]:
        """The same tuple until more are `offered`, which then come last, so that caches keep the rest."""
        if self.searchable and len(offered) != self._shown[0]:
            found = {n: t for pattern in offered for n, t in self.searchable.items() if fnmatchcase(n, pattern)}
            self._shown = (len(offered), (*self._always, *list(found.values())[-_MOST_FOUND:]))
        return self._shown[1]


@tool(effects=())
async def find_tools(context: Context, query: str) -> str:
    """Search the connected toolkits, whose tools are too many to list, by keywords for the job.
    The tools found can be called from your next reply on."""
    searchable = context._task.toolbox.searchable
    if found := _best_matches(query, list(searchable.values())):
        context._task.record("offer", tools=[tool.name for tool in found])
        return "\n".join(f"{tool.name}: {one_line(tool.description, 200)}" for tool in found)
    toolkits = dict.fromkeys(name.partition("__")[0] for name in searchable)
    return f"No tool matches. Try other words, or a toolkit's name: {', '.join(toolkits)}"


def _best_matches(query: str, tools: Sequence[Tool]) -> list[Tool]:
    """Rare words count most, and twice in a tool's name."""

    def words(text: str) -> set[str]:
        return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+|\d+", text)}

    described = {tool: (words(tool.name), words(tool.description)) for tool in tools}
    scores = {tool: 1000.0 * (tool.name in query.split()) for tool in tools}
    for word in words(query):
        hits = {tool: hit for tool, (name, text) in described.items() if (hit := 2 * (word in name) + (word in text))}
        for candidate, weight in hits.items():
            scores[candidate] += weight * math.log(1 + len(tools) / len(hits))
    return sorted((tool for tool in tools if scores[tool]), key=lambda tool: -scores[tool])[:_FOUND_AT_ONCE]
