"""Toolkits: MCP servers as tools.

The toolkit builder may use `ciri_mcp.candidates`. Every other module is private.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import click

from ciri_core import (
    App,
    Attachment,
    Check,
    Context,
    Mention,
    Section,
    Setting,
    SlashCommand,
    Thread,
    Toolset,
    TrustPart,
    hookimpl,
)

from .trust import TOOLKITS, trust_parts

__all__: list[str] = []


@hookimpl
def ciri_settings() -> Setting[Any]:
    return TOOLKITS


@hookimpl
def ciri_trust(app: App) -> Iterator[TrustPart]:
    return trust_parts(app)


@hookimpl
def ciri_tools(thread: Thread) -> Iterator[Toolset]:
    from .discovery import find_toolkits

    for toolkit in find_toolkits(thread.app):
        if toolkit.state == "broken":
            thread.app.warn(f"The toolkit {toolkit.name} did not load: {toolkit.problem}")
        elif toolkit.server:
            from .tools import load_tools

            yield Toolset(toolkit.name, partial(load_tools, thread, toolkit))


@hookimpl
def ciri_prompt(context: Context) -> Iterator[Section]:
    """A model that is not sent the tools must still know what there is to search."""
    names = [tool.name for tool in context.tools]
    if "find_tools" in names:
        toolkits = sorted({name.partition("__")[0] for name in names if "__" in name})
        yield Section(f"These toolkits are connected, and `find_tools` finds their tools: {', '.join(toolkits)}")


@hookimpl
def ciri_commands() -> list[click.Command | SlashCommand]:
    json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON array.")

    @click.group(invoke_without_command=True)
    @json_option
    @click.pass_context
    def toolkits(context: click.Context, as_json: bool) -> None:
        """Toolkits: MCP servers whose tools agents can call."""
        if not context.invoked_subcommand:
            context.forward(list_toolkits)

    @toolkits.command("list")
    @json_option
    @click.pass_obj
    def list_toolkits(app: App, as_json: bool) -> None:
        """Connect to each toolkit, and show its state and tools."""
        from .status import listing

        click.echo(listing(app, as_json))

    async def show(thread: Thread, _: str) -> str:
        from .status import as_text, survey

        thread.app.reload()
        return as_text(await survey(thread))

    return [toolkits, SlashCommand("toolkits", "Show toolkits with their state and tools", show)]


@hookimpl
def ciri_mentions(app: App) -> Mention:
    async def attach(thread: Thread, name: str) -> Attachment:
        from .tools import attachment

        return await attachment(thread, name)

    def complete(typed: str) -> list[tuple[str, str]]:
        from .discovery import find_toolkits

        usable = (toolkit for toolkit in find_toolkits(app) if toolkit.server)
        return [(t.name, f"{t.source} toolkit") for t in usable if typed.casefold() in t.name.casefold()]

    return Mention("toolkits", attach, complete)


@hookimpl
def ciri_checks(app: App) -> list[Check]:
    from .status import checks

    return checks(app)
