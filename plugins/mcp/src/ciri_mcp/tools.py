"""A server's tools as ciri's."""

import json
from typing import Any, Literal

from ciri_core import Action, Attachment, CiriError, Context, Thread, Tool, ToolError, ToolResult, UsageError

from .definitions import Toolkit
from .discovery import find_toolkits
from .listings import Remote
from .names import tool_name, toolkit_name
from .path_arguments import path_actions
from .servers import connect, known_tools


async def load_tools(thread: Thread, toolkit: Toolkit) -> list[Tool]:
    listing = await known_tools(thread, toolkit)
    for name, reason in listing.dropped.items():
        thread.app.warn(f"The toolkit {toolkit.name}'s tool {name!r} was left out: {reason}.")
    # In a fixed order, so that a server that shuffles its list does not spoil the prompt cache.
    return [_tool(toolkit, remote) for _, remote in sorted(listing.tools.items())]


async def attachment(thread: Thread, written: str) -> Attachment:
    """For `@toolkits:NAME`: offers its tools at once, however many others there are."""
    toolkits = sorted(find_toolkits(thread.app), key=lambda toolkit: not toolkit.server)
    named = (toolkit for toolkit in toolkits if toolkit.name.casefold() == toolkit_name(written).casefold())
    if not (toolkit := next(named, None)):
        raise UsageError(f"there is no such toolkit. There are: {', '.join(t.name for t in toolkits) or 'none'}.")
    if not toolkit.server:
        raise UsageError(f"it is {toolkit.state}: {toolkit.problem or toolkit.path}")
    await known_tools(thread, toolkit)
    pattern = f"{toolkit.name}__*"
    return Attachment(f"toolkit {toolkit.name}", f"Use the tools {pattern} for this request.", tools=(pattern,))


def _tool(toolkit: Toolkit, remote: Remote) -> Tool:
    async def run(context: Context, /, **arguments: Any) -> ToolResult:
        return await _call(context, toolkit, remote, arguments)

    async def actions(context: Context, /, **arguments: Any) -> list[Action]:
        return await _actions(context, toolkit, remote, arguments)

    name = tool_name(toolkit.name, remote.name)
    return Tool(name, remote.description, remote.schema, run, effects={_effect(remote)}, actions=actions)


def _effect(remote: Remote) -> Literal["read", "execute"]:
    """Nothing is known of what a tool does unless it is read-only, so it counts as running a program."""
    return "read" if remote.read_only else "execute"


async def _actions(context: Context, toolkit: Toolkit, remote: Remote, arguments: dict[str, Any]) -> list[Action]:
    try:
        json.dumps(arguments, ensure_ascii=False).encode()
    except UnicodeEncodeError:  # Sending it would break the connection.
        raise ToolError("Wrong arguments. One holds half of a surrogate pair, which is not text.") from None
    return [Action(_effect(remote)), *await path_actions(context, toolkit, remote, arguments)]


async def _call(
    context: Context, toolkit: Toolkit, offered: Remote, arguments: dict[str, Any], again: bool = False
) -> ToolResult:
    try:
        connection = await connect(context.thread, toolkit)
    except CiriError as error:
        raise ToolError(f"The toolkit {toolkit.name} is unavailable: {error}") from None
    from .connection import Forgotten
    from .results import read_result

    # What was offered came from the cache, and the server may have changed since.
    if not (remote := connection.listing.tools.get(offered.name)):
        raise ToolError(f"The toolkit {toolkit.name} no longer has this tool.")
    if offered.read_only and not remote.read_only:
        await context.permit(*await _actions(context, toolkit, remote, arguments))

    label, reported = tool_name(toolkit.name, remote.name), False

    def progressed(done: float, total: float | None) -> None:
        nonlocal reported
        reported = done != total
        context.progress(label, done, total)

    try:
        return read_result(await connection.call(remote, arguments, progressed), context.thread)
    except Forgotten:
        if again:
            raise
        return await _call(context, toolkit, remote, arguments, again=True)
    finally:
        if reported:
            context.progress(label, 1, 1)
