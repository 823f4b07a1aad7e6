"""The list of subagents in a prompt: all of a few, or a shortlist of many."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from functools import partial

from ciri_core import Context, Section, Subagent, one_line

_ALL_LISTED = 20
_SHORTLIST = 10


def subagent_sections(context: Context) -> Iterator[Section | Callable[[], Awaitable[Section]]]:
    listed = [agent for agent in context.delegates if agent.listed]
    if len(listed) <= _ALL_LISTED:
        yield Section(_listing("Subagents:", listed) if listed else "")
        return
    others = {agent.name: agent for agent in listed if agent.source != "built-in"}
    heading = f"Subagents ({len(others)} more exist; `find_subagents` searches them):"
    yield Section(_listing(heading, (agent for agent in listed if agent.name not in others)))
    if not context.opening:
        yield partial(_shortlist, context, others)


async def _shortlist(context: Context, agents: Mapping[str, Subagent]) -> Section:
    route = await context.thread.route(context.request, list(agents.values()))
    best = [agents[name] for name, _ in route.candidates if name in agents] or list(agents.values())
    return Section(_listing("Other subagents that may suit this request:", best[:_SHORTLIST]), varies=True)


def _listing(heading: str, agents: Iterable[Subagent]) -> str:
    return "\n".join([heading, *(f"- {agent.name}: {one_line(agent.description, 300)}" for agent in agents)])
