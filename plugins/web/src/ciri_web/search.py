"""`web_search`, on DuckDuckGo's HTML endpoint."""

import asyncio
import threading
from concurrent.futures import Future

from yarl import URL

from ciri_core import Context, ToolError, one_line

from .addresses import link_from, web_url
from .network import leads_inside
from .provenance import Provenance
from .settings import WEB
from .untrusted import untrusted

_DUCKDUCKGO = "https://html.duckduckgo.com/html/"
_SECONDS = 15
_LONGEST_QUERY = 500

#: A result's title, link and snippet.
_Hit = tuple[str, str, str]


async def search(context: Context, query: str) -> str:
    if not 0 < len(query.strip()) <= _LONGEST_QUERY:
        raise ToolError(f"Give a query of 1 to {_LONGEST_QUERY} characters.")
    endpoint = web_url(context.app.setting(WEB).search_url or _DUCKDUCKGO)
    answer: Future[list[_Hit]] = Future()
    # ddgs blocks. A daemon thread, unlike an executor's, does not hold up the exit after Ctrl-C.
    threading.Thread(target=_ask, args=(str(endpoint), query, answer), daemon=True).start()
    hits = await asyncio.wrap_future(answer)

    found = {url: (title, snippet) for title, link, snippet in hits if (url := _destination(endpoint, link))}
    if not found:
        return "No results. Try fewer or other words. If every search is empty, it may be a rate limit."
    context.thread.stash(Provenance).record_search(found, private=await leads_inside(endpoint))
    entries = (f"{one_line(title, 200)}\n{url}\n{one_line(snippet, 500)}" for url, (title, snippet) in found.items())
    return untrusted("\n\n".join(entries))


def _ask(endpoint: str, query: str, answer: Future[list[_Hit]]) -> None:
    if not answer.set_running_or_notify_cancel():
        return
    try:
        # The engine alone: `DDGS` may turn to other engines, and reports a refusal as "No results found".
        from ddgs.engines.duckduckgo import Duckduckgo

        engine = Duckduckgo(timeout=_SECONDS)
        engine.search_url = endpoint
        results = engine.search(query)
    except Exception as error:
        answer.set_exception(ToolError(f"The search failed: {one_line(str(error), 300)}"))
        return
    if results is None:
        refusal = "The search engine refused, most likely for its rate limit. Read what you have, then search again."
        answer.set_exception(ToolError(refusal))
    else:
        answer.set_result([(result.title, result.href, result.body) for result in results])


def _destination(endpoint: URL, link: str) -> URL | None:
    """DuckDuckGo sometimes wraps a link in its own redirect, which ddgs has already unquoted."""
    if "/l/?uddg=" in link:
        link = link.partition("uddg=")[2].partition("&rut=")[0]
    return link_from(endpoint, link) if link else None
