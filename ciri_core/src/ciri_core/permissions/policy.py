"""The one decision: whether an action runs, asks or is refused."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..app import App
from ..config.folders import Folders
from ..config.settings import MODES, Mode
from ..values.subagents import Subagent
from ..values.tools import Action, Effect, Tool
from .rules import PathSet, Rule

ALL_DECISIONS = ("approve", "edit", "reject")


@dataclass(frozen=True)
class Verdict:
    #: `granted` is allowed by a rule where the mode would have asked.
    kind: Literal["allowed", "granted", "ask", "refused"]
    reason: str = ""
    decisions: Sequence[str] = ALL_DECISIONS


@dataclass
class Consent:
    """What the user has said in one thread."""

    #: Questions from every agent wait here, and reach the user one at a time.
    queue: asyncio.Lock = field(default_factory=asyncio.Lock)
    always: list[Rule] = field(default_factory=list)
    #: A site is asked for once. That ranks with `allow` rules, so `ask` rules still hold there.
    sites: list[Rule] = field(default_factory=list)
    downloads: dict[str, bool] = field(default_factory=dict)
    #: The rules for what nobody was there to approve, as an ordered set.
    missing: dict[str, None] = field(default_factory=dict)


class Policy:
    """The rules for one agent: the run's, and those of every agent from the main one down to it."""

    def __init__(self, app: App, consent: Consent, tools: Mapping[str, Tool], agents: Sequence[Subagent]) -> None:
        self._app, self._consent, self._tools = app, consent, tools
        self._read_only = any(agent.read_only for agent in agents)
        self._interrupts = [
            (Rule.parse(rule), decisions) for agent in agents for rule, decisions in agent.interrupt_on.items()
        ]

    @property
    def mode(self) -> Mode:
        return "read-only" if self._read_only else self._app.settings.mode

    def judge(self, tool: Tool, action: Action) -> Verdict:
        """The first of these to speak decides."""
        settings = self._app.settings
        needed = "read-only" if action.implied else least_mode(action, self._app.folders)
        by_mode = needed is not None and MODES.index(needed) <= MODES.index(settings.mode)
        allowed = Verdict("allowed" if by_mode else "granted")

        def speaking(rules: Iterable[Rule | str], *, restricts: bool) -> Rule | None:
            parsed = (Rule.parse(rule) if isinstance(rule, str) else rule for rule in rules)
            return next((rule for rule in parsed if self._binds(rule, tool, action, restricts)), None)

        if rule := speaking(settings.permissions.deny, restricts=True):
            return Verdict("refused", f"the rule {rule} denies it")
        # A read-only agent may still read wherever the run's mode lets it.
        if needed != "read-only" and (settings.mode == "read-only" or (self._read_only and action.effect != "read")):
            return Verdict("refused", "this work is read-only")
        if speaking([*self._app._allowed, *self._consent.always, *self._app.trust._always], restricts=False):
            return allowed
        if lists := [decisions for rule, decisions in self._interrupts if speaking([rule], restricts=True)]:
            shared = [decision for decision in ALL_DECISIONS if all(decision in each for each in lists)]
            return Verdict("ask", decisions=shared or ["reject"])
        if speaking(settings.permissions.ask, restricts=True):
            return Verdict("ask")
        if by_mode or speaking([*settings.permissions.allow, *self._consent.sites], restricts=False):
            return allowed
        return Verdict("ask")

    def off_limits(self, effect: Effect, granted: Sequence[Path]) -> PathSet:
        """What asks is not off limits to a call that was `granted` a path inside it."""
        settings, folders = self._app.settings, self._app.folders

        def globs(rules: Iterable[Rule]) -> list[str]:
            guarding = (rule for rule in rules if rule.pattern and self._is_path_rule(rule, effect))
            return [glob for rule in guarding for glob in rule.paths(folders.root, restricts=True).globs]

        asking = globs([*map(Rule.parse, settings.permissions.ask), *(rule for rule, _ in self._interrupts)])
        if settings.mode != "full":
            asking += folders.private.globs
        asking = [glob for glob in asking if not any(path in PathSet(glob) for path in granted)]
        return PathSet(*globs(map(Rule.parse, settings.permissions.deny)), *asking)

    def _binds(self, rule: Rule, tool: Tool, action: Action, restricts: bool) -> bool:
        if rule.pattern is None:
            return rule.names(tool)
        if rule.names(tool):
            applies = rule.is_whole or action.effect in tool.effects or not tool.effects
        elif action.path:
            applies = self._is_path_rule(rule, action.effect)
        else:  # `execute(rm:*)` also denies a script's `rm`, but allows only the tool that it names.
            shares_effect = rule.tool in self._tools and action.effect in self._tools[rule.tool].effects
            applies = restricts and shares_effect and action.effect != "read"
        return applies and rule.matches(action, self._app.folders.root, restricts=restricts)

    def _is_path_rule(self, rule: Rule, effect: Effect) -> bool:
        return rule.tool in self._tools and set(self._tools[rule.tool].effects) == {effect}


def least_mode(action: Action, folders: Folders) -> Mode | None:
    """The strictest mode in which the action runs unasked."""
    path = action.path and action.path.resolve()
    if action.effect == "account":
        return None
    if action.harmless or (action.effect == "read" and (not path or folders.readable(path))):
        return "read-only"
    if action.effect == "write" and path and folders.writable(path):
        return "ask" if path.is_relative_to(folders.drafts) else "workspace"
    return "workspace" if action.sandboxed else "full"
