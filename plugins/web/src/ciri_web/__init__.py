"""Web search, crawling and the user's own browser."""

import sys
from typing import Any

from ciri_core import Check, Event, Finding, Setting, SlashCommand, SpecialistTools, Thread, Tool, ToolStarted, hookimpl

from .settings import BROWSER, WEB


@hookimpl
def ciri_settings() -> list[Setting[Any]]:
    return [BROWSER, WEB]


@hookimpl
def ciri_tools() -> list[Tool | SpecialistTools]:
    from .tools import TOOLS

    return [*TOOLS, SpecialistTools("browser")]


@hookimpl
def ciri_event(thread: Thread, event: Event) -> None:
    # Until a web tool has loaded that module, there is nothing to keep up to date.
    if isinstance(event, ToolStarted) and (provenance := sys.modules.get(f"{__name__}.provenance")):
        provenance.note_call(thread, event.tool, event.arguments)


@hookimpl
def ciri_commands() -> SlashCommand:
    async def run(thread: Thread, folder: str) -> str:
        from .setup import change_profile

        return await change_profile(thread, folder)

    return SlashCommand("change-browser-profile", "Choose the profile whose logins the browser tools use", run)


@hookimpl
def ciri_checks() -> list[Check]:
    async def browser(thread: Thread) -> Finding:
        from .setup import check_browser

        return await check_browser(thread)

    async def crawler(thread: Thread) -> Finding:
        from .setup import check_crawler

        return await check_crawler(thread)

    return [Check("browser", browser), Check("crawler", crawler)]
