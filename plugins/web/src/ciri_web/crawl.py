"""`web_crawl`: a site's pages, saved as files."""

import asyncio
import heapq
import itertools
import mimetypes
import re
import secrets
from pathlib import Path

from protego import Protego
from yarl import URL

from ciri_core import Context, ToolError

from .addresses import web_url
from .converter import to_markdown
from .documents import Document, read
from .network import AGENT, Client, Response, status_text
from .untrusted import untrusted

_AT_ONCE = 6
_SECONDS = 600
_LISTED = 40
# Dead links do not count as pages, but a site that has only those must not be tried for ever.
_SPARE_ATTEMPTS = 50
_READABLE = ("text/html", "text/plain", "text/markdown", "application/xhtml+xml", "application/pdf")


async def crawl(context: Context, url: str, max_pages: int, max_depth: int) -> str:
    job = _Crawl(context, web_url(url).with_fragment(None), max_pages, max_depth)
    try:
        await job.run()
    finally:
        context.progress(job.label, len(job.saved), len(job.saved))
    return job.report()


class _Crawl:
    def __init__(self, context: Context, start: URL, max_pages: int, max_depth: int) -> None:
        self._context, self._client = context, Client(context, start)
        self._start, self._max_pages, self._max_depth = start, max_pages, max_depth
        self._folder = context.thread.results / f"crawl-{secrets.token_hex(4)}"
        self._robots = Protego.parse("")
        #: Pages under the start's own folder come first, and then the nearest.
        self._waiting: list[tuple[bool, int, int, URL]] = []
        self._seen: set[str] = set()
        self._landed: set[str] = set()
        self._order = itertools.count()
        self._skipped: list[str] = []
        self._barred = self._too_deep = 0
        self.label = f"Crawling {start}"
        #: A line for each page.
        self.saved: list[str] = []

    async def run(self) -> None:
        self._context.progress(self.label, 0, self._max_pages)
        await self._obey_robots()
        first = await self._client.get(self._start)
        if first.url.origin() != self._start.origin():  # The site is where its first page lands.
            self._start = first.url
            await self._obey_robots()
        self._start = first.url
        if not self._robots.can_fetch(str(first.url), AGENT):
            raise ToolError(f"The site's robots.txt forbids crawling {first.url}.")
        self._seen.add(_identity(first.url))
        await self._keep(first, 0)
        try:
            async with asyncio.timeout(_SECONDS):
                await self._follow_links()
        except TimeoutError:
            self._skipped.insert(0, f"The crawl was stopped after {_SECONDS // 60} minutes.")

    def report(self) -> str:
        index = self._folder / "index.txt"
        index.write_text(untrusted("\n".join([*self.saved, *self._skipped])), "utf-8", "replace")
        count = "1 page" if len(self.saved) == 1 else f"{len(self.saved)} pages"
        lines = [f"Saved {count} in {self._folder / 'pages'}. grep that folder, then read_file."]
        if self._waiting:
            lines.append(f"{len(self._waiting)} more were found but not fetched (max_pages).")
        if self._too_deep:
            lines.append(f"Links on {self._too_deep} pages were not followed (max_depth).")
        if self._barred:
            lines.append(f"{self._barred} were left out, as robots.txt or a permission rule forbids them.")
        if (surroundings := self._folder / "surroundings").exists():
            lines.append(f"Their menus and footers are kept apart, in {surroundings}")
        if len(self.saved) > _LISTED or len(self._skipped) > 5:
            lines.append(f"The whole list, with {len(self._skipped)} failures, is in {index}")
        return "\n".join([*lines, untrusted("\n".join([*self.saved[:_LISTED], *self._skipped[:5]]))])

    async def _obey_robots(self) -> None:
        """As RFC 9309 has it: no file allows everything, and a server error forbids everything."""
        response = await self._client.get(self._start.origin() / "robots.txt")
        if response.status >= 500 or response.status == 429:
            raise ToolError(f"The site's robots.txt gives {status_text(response.status)}, so it is not crawled.")
        rules = response.body[:500_000].decode("utf-8-sig", "replace") if response.status < 300 else ""
        self._robots = Protego.parse(rules)
        if not self._robots.can_fetch(str(self._start), AGENT):
            raise ToolError(f"The site's robots.txt forbids crawling {self._start}.")

    async def _follow_links(self) -> None:
        delay = self._robots.crawl_delay(AGENT) or 0
        running: set[asyncio.Task[None]] = set()
        async with asyncio.TaskGroup() as group:
            while True:
                room = min(1 if delay else _AT_ONCE, self._max_pages - len(self.saved))
                hopeful = len(self._skipped) < self._max_pages + _SPARE_ATTEMPTS
                while self._waiting and len(running) < room and hopeful:
                    _, depth, _, url = heapq.heappop(self._waiting)
                    running.add(group.create_task(self._visit(url, depth, delay)))
                if not running:
                    return
                _, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)

    async def _visit(self, url: URL, depth: int, delay: float) -> None:
        await asyncio.sleep(delay)
        try:
            await self._keep(await self._client.get(url, self._may_follow), depth)
        except ToolError as error:
            self._skipped.append(f"Not saved: {error}")

    async def _keep(self, response: Response, depth: int) -> None:
        if response.status >= 400:
            raise ToolError(f"{response.url} gives {status_text(response.status)}.")
        if _identity(response.url) in self._landed:
            raise ToolError(f"{response.url} is reached by more than one link.")
        self._landed.add(_identity(response.url))
        self._seen.add(_identity(response.url))
        document = await read(self._client, response)
        if document.text is None:
            raise ToolError(f"{response.url} has no text.")
        if document.markup and document.markup.asks_for_password:
            document.notes.append("It asks for a login, and a crawl is not signed in.")
        rest = await to_markdown(self._context.thread, document.markup.surroundings) if document.markup else ""
        self._queue_links(document, depth + 1)
        self._save(document, rest)

    def _save(self, document: Document, surroundings: str) -> None:
        url = document.response.url
        words = re.sub(r"[^A-Za-z0-9_]+", "-", url.path.removesuffix(".html")).strip("-")[-80:]
        name = f"{len(self.saved) + 1:03}-{words or 'index'}.md"
        for folder, text in (("pages", document.text), ("surroundings", surroundings)):
            if text or folder == "pages":
                _write(self._folder / folder / name, "\n".join([f"URL: {url}", *document.notes, untrusted(text or "")]))
        self.saved.append(" | ".join(filter(None, [name, str(url), document.title, *document.notes])))
        self._context.progress(self.label, len(self.saved), self._max_pages)

    def _queue_links(self, document: Document, depth: int) -> None:
        if not document.markup or document.markup.nofollow:
            return
        pages = (link for link in document.markup.links if _identity(link) not in self._seen and self._is_page(link))
        if depth > self._max_depth:
            self._too_deep += any(pages)
            return
        home = self._start.path.rpartition("/")[0] + "/"
        for link in pages:
            self._seen.add(_identity(link))
            if self._may_follow(link):
                heapq.heappush(self._waiting, (not link.path.startswith(home), depth, next(self._order), link))
            else:
                self._barred += 1

    def _is_page(self, url: URL) -> bool:
        """Whether it is on the site, and not an image, archive or the like by its name."""
        kind, compression = mimetypes.guess_type(url.name)
        served_by_a_script = not url.suffix[1:].isalpha() or url.suffix in (".php", ".asp", ".aspx", ".jsp")
        readable = kind in (None, *_READABLE) or (
            served_by_a_script and not (kind or "").startswith(("audio", "video"))
        )
        return url.origin() == self._start.origin() and readable and not compression

    def _may_follow(self, url: URL) -> bool:
        on_site = url.origin() == self._start.origin()
        return on_site and self._robots.can_fetch(str(url), AGENT) and not self._client.denies(url)


def _identity(url: URL) -> str:
    return f"{url.raw_path.removesuffix('index.html')}?{url.raw_query_string}"


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8", "replace")
