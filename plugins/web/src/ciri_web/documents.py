"""Turns a response of any kind into text."""

import asyncio
import json
import sys
from asyncio.subprocess import PIPE
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from w3lib.encoding import html_to_unicode
from yarl import URL

from ciri_core import App, ToolError, one_line, spawn

from .converter import to_markdown
from .markup import Markup, take_apart
from .network import Client, Response, is_text
from .provenance import urls_in

_PDF_SECONDS = 60
_LONG_JSON = 20_000


@dataclass
class Document:
    response: Response
    #: None for what has no text to give, such as an image.
    text: str | None = None
    links: list[URL] = field(default_factory=list)
    markup: Markup | None = None
    #: What ciri has to say about it.
    notes: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        return self.markup.title if self.markup else ""


async def read(client: Client, response: Response) -> Document:
    """Also records its links as given."""
    document, body = Document(response), response.body
    if body.startswith(b"%PDF-"):
        if response.cut:
            raise ToolError(f"{response.url} is a PDF of over {len(body) // 10**6} MB, which is too large to read.")
        document.text = await pdf_text(client.context.app, body) or None
    elif is_text(response.media_type) or "Content-Type" not in response.headers:
        _, text = await asyncio.to_thread(html_to_unicode, response.headers.get("Content-Type"), body)
        if "html" in response.media_type or text[:200].lstrip().lower().startswith(("<!doctype html", "<html")):
            await _read_html(client, document, text)
        else:
            document.text = in_lines(text)
    if response.cut:
        document.notes.append(f"Only its first {len(body) // 10**6} MB were read.")
    if not document.markup:
        document.links = await asyncio.to_thread(lambda: list(urls_in(document.text or "")))
    client.provenance.record_page(response.url, document.links, private=response.private)
    return document


async def _read_html(client: Client, document: Document, html: str) -> None:
    response = document.response
    markup = await asyncio.to_thread(take_apart, html, response.url)
    if markup.needs_scripts and response.status < 400 and not markup.asks_for_password:
        from .rendering import render

        try:
            rendered = await render(client, response)
            document.response, document.notes = rendered.response, rendered.notes
            markup = await asyncio.to_thread(take_apart, rendered.html, rendered.response.url)
        except ToolError as error:
            document.notes.append(f"This page seems to need JavaScript, and is shown without it. {error}")
    document.markup = markup
    document.text = await to_markdown(client.context.thread, markup.main)
    document.links = [*markup.links, *markup.mentions]


def in_lines(text: str) -> str:
    """Long JSON often comes as one line, which can be neither paged through nor searched."""
    if len(text) > _LONG_JSON and text.count("\n") < 2:
        with suppress(ValueError, RecursionError):
            return json.dumps(json.loads(text), indent=0, ensure_ascii=False)
    return text


async def pdf_text(app: App, content: bytes) -> str:
    """Empty for a scan."""
    command = (sys.executable, "-P", Path(__file__).with_name("pdf_worker.py"))
    async with spawn(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=app.command_env()) as process:
        try:
            text, problem = await asyncio.wait_for(process.communicate(content), _PDF_SECONDS)
        except TimeoutError:
            raise ToolError(f"The PDF could not be read within {_PDF_SECONDS} s.") from None
    if process.returncode:
        raise ToolError(f"The PDF could not be read: {one_line(problem.decode(errors='replace'), 200)}")
    return text.decode()
