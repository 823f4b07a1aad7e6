"""Whether a drafted subagent loads, can work, is new, and gets its own requests and no other's."""

import re
from collections.abc import AsyncIterator, Iterator, Sequence

from ciri_core import CiriError, Context, Subagent, ToolError, one_line
from ciri_harness import check_subagent, list_skills
from ciri_harness.drafts import Draft, Scope

# The share of their words that two descriptions of one role have in common, at least.
_SAME_ROLE = 0.6
_FILLER = "the and for our use when this that with from are its any all agent subagent specialist user needs"
_MOST_FAULTS = 12


async def check(context: Context, draft: Draft, scope: Scope) -> None:
    """Raises `ToolError` with what to mend."""
    agent, problems = check_subagent(context.app, draft.path)
    faults = [f"{draft.path.name}, line {problem.line}: {problem.cause}" for problem in problems]
    if agent:
        installed = context.app.roster()
        replaced = draft.destination(scope).with_suffix("")
        others = [other for other in installed.subagents if not other.path or other.path.with_suffix("") != replaced]
        faults += _unworkable(context, agent)
        if agent.name != draft.name:
            faults.append(f"`name` is {agent.name!r}, but the file is named {draft.name!r}. They must be the same.")
        elif (namesake := installed.find(agent.name)) in others and namesake:
            faults.append(f"The {namesake.source} subagent {namesake.name} already has this name. Choose another.")
        elif twin := next((other for other in others if _same_role(agent, other)), None):
            faults.append(
                f"It duplicates the subagent {twin.name} ({one_line(twin.description, 200)}). Tell the user to use "
                "that one, or improve it under its own name. Do not reword this one to get it through."
            )
        else:
            faults += [fault async for fault in _misrouted(context, agent, others)]
    if faults:
        raise ToolError("\n- ".join(["Not installed:", *faults[:_MOST_FAULTS]]))


def _unworkable(context: Context, agent: Subagent) -> Iterator[str]:
    grant, everything = context.thread.grants([agent, Subagent("all", "", "", tools=["all"])])
    if grant.unknown:
        yield f"These are not tools: {', '.join(grant.unknown)}. The tools are: {', '.join(everything.tools)}."
    skills = {skill.name.casefold() for skill in list_skills(context.app)[0]}
    if missing := [name for name in agent.skills if name.casefold() not in skills]:
        yield f"These skills are not installed: {', '.join(missing)}."

    name = None if agent.model == "inherit" else agent.model
    if name and name != "local" and name not in context.app.settings.models and not re.search("[/:]", name):
        yield f"`model` must be provider/model, or be left out; {name!r} is not among the user's short names."
        return
    try:
        if (name or agent.max_cost_usd) and not context.thread.model(name).price and agent.max_cost_usd:
            yield "`max_cost_usd` cannot be kept, as its model has no known price. Use `token_budget`."
    except CiriError as error:
        yield f"Its model cannot be used: {error}"


def _same_role(one: Subagent, other: Subagent) -> bool:
    def stems(text: str) -> set[str]:
        return {word[:5] for word in re.findall(r"[^\W_]{3,}", text.casefold()) if word not in _FILLER.split()}

    ours, theirs = stems(one.description), stems(other.description)
    return bool(ours) and 2 * len(ours & theirs) / (len(ours) + len(theirs)) > _SAME_ROLE


async def _misrouted(context: Context, agent: Subagent, others: Sequence[Subagent]) -> AsyncIterator[str]:
    async def taker(request: str, among: Sequence[Subagent]) -> str | None:
        route = await context.thread.route(request, among, follow_up=False)
        return route.handoff or next((name for name, score in route.candidates if score > 0), None)

    everyone = [*others, agent]
    for example in agent.examples:
        if (name := await taker(example, everyone)) not in (agent.name, None):
            yield (
                f"Its example {example!r} goes to the subagent {name}. If that is the same role, use {name}; "
                "if not, make the description and examples say what sets this one apart."
            )
    for other in others:
        for example in (*other.examples, *(phrase for phrase in other.triggers if "[" not in phrase)):
            if await taker(example, everyone) == agent.name and await taker(example, others) == other.name:
                yield f"It would take {example!r} from the subagent {other.name}. Narrow its description and examples."
