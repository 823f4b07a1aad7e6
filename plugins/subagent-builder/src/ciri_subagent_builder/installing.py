"""Checks a subagent's draft, and installs it."""

from ciri_core import Action, Context, ToolError
from ciri_harness import check_subagent
from ciri_harness.drafts import Scope, locate

from .checks import faults, own_model

_MOST_FAULTS = 12


async def actions(context: Context, name: str, scope: Scope) -> list[Action]:
    draft = locate(context, "subagents", name)
    if found := await faults(context, draft, scope):
        raise ToolError("\n- ".join(["Not installed. Mend the draft, then install it again:", *found[:_MOST_FAULTS]]))
    return draft.actions(scope)


def install(context: Context, name: str, scope: Scope) -> str:
    path = locate(context, "subagents", name).install(context, scope)
    place = context.app.folders.show(path)
    report = f"Installed {place}. From the next request on it takes its jobs, and answers to @subagents:{name}."

    # It is not refused, since a provider may serve models that the price table lacks.
    agent, _ = check_subagent(context.app, path)
    if agent and (model := own_model(agent)) and not context.thread.model(model).price:
        report += f" Its model, {model}, has no known price and may not exist. Tell the user, unless they chose it."
    return report
