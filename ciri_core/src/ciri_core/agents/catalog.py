"""The tools and subagents of one request, read once at its start."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from ..errors import describe
from ..permissions.rules import Rule
from ..values.subagents import Roster, Subagent
from ..values.tools import Tool, Toolset
from .delegation import DELEGATION_TOOLS
from .toolbox import Scope, Toolbox, find_tools

if TYPE_CHECKING:
    from ..thread import Thread

_LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True)
class Grant:
    """What a subagent's `tools` come to. A toolset that it may use is given as `NAME__*`."""

    tools: Sequence[str]
    unknown: Sequence[str]


class Catalog:
    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        self._loading: dict[str, asyncio.Task[list[Tool]]] = {}
        self.tools: dict[str, Tool] = {}
        self.toolsets: dict[str, Toolset] = {}
        for item in (*DELEGATION_TOOLS, find_tools, *thread.app.plugins.collect("ciri_tools", thread=thread)):
            if item.name in (self.toolsets if isinstance(item, Toolset) else self.tools):
                thread.app.warn(f"Two plugins offer {item.name}; the first is used.")
            elif isinstance(item, Toolset):
                self.toolsets[item.name] = item
            elif self._usable(item):
                self.tools[item.name] = item

    @cached_property
    def roster(self) -> Roster:
        return self._thread.app.roster()

    def grant(self, agent: Subagent) -> Grant:
        scope = Scope(agent)
        names = [name for name, tool in self.tools.items() if scope.includes(tool)]
        patterns = [f"{name}__*" for name in self.toolsets if scope.reaches(name)]
        return Grant(names + patterns, scope.unknown(self.tools.values(), self.toolsets))

    def idle_rules(self) -> list[Rule]:
        """The user's rules that name nothing. A toolkit's tools may well be missing from one project."""
        app = self._thread.app
        permissions = app.settings.permissions
        rules = [*app._allowed, *map(Rule.parse, (*permissions.allow, *permissions.ask, *permissions.deny))]
        return [
            rule
            for rule in rules
            if "__" not in rule.tool
            and not any(map(rule.names, self.tools.values()))
            and not self.roster.find(rule.tool)
        ]

    async def toolbox(self, agent: Subagent, *, delegates: bool) -> Toolbox:
        scope = Scope(agent)
        loading = [self._start_loading(toolset) for name, toolset in self.toolsets.items() if scope.reaches(name)]
        loaded = [tool for toolset in loading for tool in await asyncio.shield(toolset)]
        for name in scope.unknown([*self.tools.values(), *loaded], ()) if agent.source != "built-in" else ():
            self._thread.app.warn(f"The subagent {agent.name} names the tool {name}, which does not exist.")
        return Toolbox(scope, (t for t in self.tools.values() if delegates or t.family != "delegation"), loaded)

    def _start_loading(self, toolset: Toolset) -> asyncio.Task[list[Tool]]:
        if toolset.name not in self._loading:
            self._loading[toolset.name] = self._thread._resources.start(self._load(toolset))
        return self._loading[toolset.name]

    async def _load(self, toolset: Toolset) -> list[Tool]:
        try:
            tools: Sequence[Tool] = await toolset.load()
            return [tool for tool in tools if self._usable(tool)]
        except (Exception, SystemExit) as error:
            self._thread.app.warn(f"The toolkit {toolset.name} is unavailable: {describe(error)}")
            return []

    def _usable(self, tool: Tool) -> bool:
        """One tool that a provider would reject must not fail every call."""
        try:
            if not _LEGAL_NAME.fullmatch(tool.name):
                raise ValueError("a name has up to 64 letters, digits, hyphens and underscores")
            if tool.schema.get("type") != "object":
                raise ValueError('its parameters must be a schema with "type": "object"')
        except Exception as error:
            self._thread.app.warn(f"The tool {tool.name!r} was left out: {describe(error)}")
            return False
        return True
