"""The tools as a model sees them. Every request loads this file, so each imports its work when it is called."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from ciri_core import Action, Context, ToolResult, tool

from .settings import READ_ONLY_SEARCH


def _searching(context: Context, query: str) -> list[Action]:
    from .privacy import Privacy

    if context.app.settings.mode == "full" or not context.thread.stash(Privacy).could_reveal(context):
        return [Action("network", harmless=True)]
    note = "This thread has read your files or other private material, and the search engine will see these words."
    action = Action("network", preview=query, note=note)
    return [replace(action, harmless=True, within=READ_ONLY_SEARCH) if context.mode == "read-only" else action]


def _fetching(context: Context, url: str, **_: object) -> list[Action]:
    from .addresses import web_url
    from .provenance import Provenance

    address = web_url(url)
    return [Action("network", str(address), harmless=context.thread.stash(Provenance).allows(address))]


def _browsing(context: Context, **arguments: str) -> list[Action]:
    from . import browser

    return browser.actions(context, **arguments)


_in_the_tab = tool(effects={"account"}, actions=_browsing, family="browser")


@tool(effects={"network"}, actions=_searching)
async def web_search(context: Context, query: str) -> str:
    """Search the web. Gives titles, URLs and snippets."""
    from .search import search

    return await search(context, query)


@tool(effects={"network"}, actions=_fetching)
async def web_fetch(context: Context, url: str) -> str | ToolResult:
    """Read a web page, PDF or JSON as Markdown, not signed in. URLs from the user or a web result need no approval."""
    from .fetch import fetch

    return await fetch(context, url)


@tool(effects={"network"}, actions=_fetching)
async def web_crawl(
    context: Context,
    url: str,
    max_pages: Annotated[int, Field(ge=1, le=1000)] = 20,
    max_depth: Annotated[int, Field(ge=0)] = 2,
) -> str:
    """Save a site's pages, following links from url, as files to grep and read."""
    from .crawl import crawl

    return await crawl(context, url, max_pages, max_depth)


@_in_the_tab
async def browser_open(context: Context, url: str) -> str:
    """Open a URL in your one tab of the user's own browser, with their logins. The user approves each site.
    Gives the page, with targets such as [e5 button "Save"]."""
    from . import browser

    return await browser.open_page(context, url)


@_in_the_tab
async def browser_read(context: Context) -> str:
    """Read your tab's page again, as it is now. Browser calls in one reply run in order."""
    from . import browser

    return await browser.read(context)


@_in_the_tab
async def browser_click(context: Context, target: str) -> str:
    """Click a target of the page, such as e5, or an exact text that has none. Gives the page afterwards."""
    from . import browser

    return await browser.click(context, target)


@_in_the_tab
async def browser_type(context: Context, target: str, text: str) -> str:
    """Replace the text of a target field, or choose the option with this text. A final newline presses Enter."""
    from . import browser

    return await browser.type_text(context, target, text)


@_in_the_tab
async def browser_screenshot(context: Context) -> ToolResult:
    """See the visible part of your tab's page, for charts and layout."""
    from . import browser

    return await browser.screenshot(context)


TOOLS = [
    web_search,
    web_fetch,
    web_crawl,
    browser_open,
    browser_read,
    browser_click,
    browser_type,
    browser_screenshot,
]
