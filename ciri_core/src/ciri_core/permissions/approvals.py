"""Takes a call from its verdicts to a yes or a no, asking the user where they say so."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ..errors import ToolError
from ..text import one_line
from ..values.questions import Approval, Choice, Decision
from ..values.tools import Action, Tool, actions_of, parse_arguments
from .policy import ALL_DECISIONS, Verdict
from .rules import Rule

if TYPE_CHECKING:
    from ..context import Context


@dataclass(frozen=True)
class Call:
    """A call on its way to being run: what it would do, and its arguments as written and as parsed."""

    context: Context
    tool: Tool
    actions: Sequence[Action]
    given: Mapping[str, Any] = field(default_factory=dict)
    arguments: Mapping[str, Any] = field(default_factory=dict)
    editable: bool = False

    @classmethod
    async def written(cls, context: Context, tool: Tool, given: Mapping[str, Any]) -> Call:
        """As a model or the user wrote it. Raises `ToolError` if the arguments are wrong."""
        arguments = parse_arguments(tool, given)
        return cls(context, tool, await actions_of(tool, context, arguments), given, arguments, editable=True)

    @classmethod
    def discovered(cls, context: Context, actions: Sequence[Action]) -> Call:
        """For actions that come up in the middle of work. Outside a tool, rules name the subagent instead."""
        tool = context._tool or Tool(context.agent.name, "", {}, type(context).converse, effects=())
        return cls(copy(context), tool, actions)

    def verdicts(self) -> list[tuple[Action, Verdict]]:
        """What plugins' gates, the agent's scope and the policy make of each action."""
        context, tool, task = self.context, self.tool, self.context._task
        arguments = {"context": context, "tool": tool, "arguments": self.arguments, "actions": self.actions}
        for plugin, reasons in context.app.plugins._call_each("ciri_gate", arguments):
            if reasons is None or any(reasons):
                reason = reasons[0] if reasons else f"the gate of the plugin {plugin} failed"
                return [(self.actions[0], Verdict("refused", reason))]

        policy, scope, root = task.policy, task.toolbox.scope, context.app.folders.root
        beyond = Verdict("refused", f"it is outside what this agent may use the tool for{scope.narrowing(tool)}")
        return [(a, policy.judge(tool, a) if scope.covers(tool, a, root) else beyond) for a in self.actions]

    def asking(self) -> list[tuple[Action, Verdict]]:
        """The actions that need the user. Raises `ToolError` if any is refused."""
        verdicts = self.verdicts()
        for action, verdict in verdicts:
            if verdict.kind == "refused":
                raise self.refuse(action, verdict.reason)
        self.context._granted = [action for action, verdict in verdicts if verdict.kind != "allowed"]
        return [(action, verdict) for action, verdict in verdicts if verdict.kind == "ask"]

    def refuse(self, action: Action, reason: str) -> ToolError:
        """Puts the refusal on the receipt, and returns it for the model."""
        subject = self.context.app.folders.show(action.path.resolve()) if action.path else action.target
        if action.path and self.tool.effects and action.effect not in self.tool.effects:
            # A command's redirect is better named by the command.
            subject = next((value for value in self.given.values() if isinstance(value, str)), subject)
        what = f"{self.tool.name}({one_line(subject, 200)})" if subject else self.tool.name
        self.context._task.record("refused", what=what)
        return ToolError(f"Refused: {what} did not run, because {reason}. Do not try to get around this.")

    def rules_for(self, actions: Sequence[Action]) -> list[Rule]:
        root = self.context.app.folders.root
        return list(dict.fromkeys(Rule.for_action(self.tool, action, root) for action in actions))


async def permit(call: Call) -> Call:
    """The call that may run, which the user may have edited. Raises `ToolError` if there is none."""
    thread, task = call.context.thread, call.context._task
    if not (asking := call.asking()):
        return call
    if not thread.attended:
        rules = [str(rule) for rule in call.rules_for([action for action, _ in asking])]
        thread._consent.missing.update(dict.fromkeys(rules))
        flags = " ".join(f"--allow {shlex.quote(one_line(rule, 200))}" for rule in rules)
        raise call.refuse(asking[0][0], f"it needs approval and nobody can be asked ({flags} would allow it)")

    async with task.seat.waiting(), thread._consent.queue:
        # An "always" given while this one queued may have answered it.
        if asking := call.asking():
            call = await _ask(call, asking)
            call.context.approved = True
    return call


async def _ask(call: Call, asking: Sequence[tuple[Action, Verdict]]) -> Call:
    thread, task = call.context.thread, call.context._task
    assert thread._user
    actions = [action for action, _ in asking]
    rules = call.rules_for(actions)
    previews = (action.preview() if callable(action.preview) else action.preview for action in call.actions)
    approval = Approval(
        asker=task.lineage,
        task=task.id,
        tool=call.tool.name,
        arguments=call.given,
        preview=thread.app.redact("\n".join(dict.fromkeys(filter(None, previews)))),
        choices=_choices([verdict for _, verdict in asking], call.editable),
        rules=[str(rule) for rule in rules],
    )
    while True:
        decision = await thread._user.decide(approval)
        if decision.choice == "reject" or decision.choice not in approval.choices:
            raise call.refuse(actions[0], f"the user rejected it{f': {decision.reason}' if decision.reason else ''}")
        if decision.choice != "edit":
            break
        try:
            return await _edited(call, decision)
        except (ToolError, ValueError) as error:
            approval = replace(approval, problem=str(error))

    if decision.choice == "always_in_project":
        thread.app.trust._keep_always(approval.rules)
    elif decision.choice == "always":
        thread._consent.always += rules
    thread._consent.sites += call.rules_for([a for a in actions if a.effect == "account" and a.target])
    return call


def _choices(verdicts: Sequence[Verdict], editable: bool) -> list[Choice]:
    open_to = {decision for decision in ALL_DECISIONS if all(decision in v.decisions for v in verdicts)}
    if len(open_to) == len(ALL_DECISIONS):
        open_to |= {"always", "always_in_project"}
    order: tuple[Choice, ...] = ("approve", "always", "always_in_project", "edit", "reject")
    return [choice for choice in order if choice in open_to and (editable or choice != "edit")] or ["reject"]


async def _edited(call: Call, decision: Decision) -> Call:
    given = json.loads(decision.arguments)
    if not isinstance(given, dict):
        raise ValueError("The arguments must be a JSON object.")
    edited = await Call.written(call.context, call.tool, given)
    edited.asking()  # The user wrote it, so it needs no second question, but refusals still hold.
    return edited
