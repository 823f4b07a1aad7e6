"""Which URLs the user or a web result gave.

A URL that a model makes up can carry the project's secrets to a stranger, so only given ones are fetched
unasked. The web tools record them as they read a page. Nothing is learnt from a conversation, where a model
could have put it, and a page that merely echoes what a model wrote gives nothing.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote
from weakref import WeakKeyDictionary

from yarl import URL

from ciri_core import Thread

from .addresses import is_private, link_from

_WITH_SCHEME = r"https?://[^\s<>\"`]+"
_WITHOUT_SCHEME = r"(?<![\w.@/-])(?:localhost|[\w-]+(?:\.[\w-]+)+)(?::\d+)?(?:[/?][^\s<>\"`]*)?"
_URL = re.compile(f"{_WITH_SCHEME}|{_WITHOUT_SCHEME}", re.IGNORECASE)
_FULL_URL = re.compile(_WITH_SCHEME, re.IGNORECASE)
# What these are told goes to another agent, not to anything that the web could echo.
_DELEGATION = ("task", "message_task")

_threads: WeakKeyDictionary[Thread, Provenance] = WeakKeyDictionary()


class Provenance:
    def __init__(self, thread: Thread) -> None:
        self._file = thread.results / ".given-urls"
        self.from_user: set[str] = set()
        self.texts_read = 0
        #: For each URL that a web result gave: whether that result came from a private address.
        self._from_web: dict[str, bool] = {}
        self._from_models: set[str] = set()

        for line in self._file.read_text().splitlines() if self._file.exists() else ():
            zone, _, key = line.partition(" ")
            self._from_web[key] = zone == "private"
        for task in thread.main.walk():
            for message in thread.app.threads.messages(thread.id, task.id):
                for call in message.calls:
                    self.note_call(call.name, json.loads(call.arguments))

    @classmethod
    def of(cls, thread: Thread) -> Provenance:
        if thread not in _threads:
            _threads[thread] = cls(thread)
        known, texts = _threads[thread], thread.user_texts
        known.from_user.update(key for text in texts[known.texts_read :] for key in _keys_in(text))
        known.texts_read = len(texts)
        return known

    def allows(self, url: URL) -> bool:
        """Whether it may be fetched unasked, going by its spelling."""
        return self.may_be_private(url) or (_key(url) in self._from_web and not is_private(url.host or ""))

    def may_be_private(self, url: URL) -> bool:
        """Whether the user gave it, or a page that is itself private."""
        return _key(url) in self.from_user or self._from_web.get(_key(url), False)

    def record(self, urls: Iterable[URL], *, private: bool) -> None:
        """Notes the URLs of a web result, for this run and for later ones in the thread."""
        keys = set(map(_key, urls)) - self._from_models
        new = [key for key in keys if key not in self._from_web or (private and not self._from_web[key])]
        self._from_web.update(dict.fromkeys(new, private))
        with self._file.open("a") as file:
            file.writelines(f"{'private' if private else 'public'} {key}\n" for key in new)

    def note_call(self, tool: str, arguments: Mapping[str, Any]) -> None:
        for name, value in () if tool in _DELEGATION else arguments.items():
            text = str(value)
            if name == "url":  # Opening a page does not plant its own address, but may plant one that is inside it.
                path, *parameters = re.split("[?&#]", text.split("://", 1)[-1])
                text = " ".join([path.partition("/")[2], *(each.split("=", 1)[-1] for each in parameters)])
            self._from_models.update(_keys_in(text), _keys_in(unquote(text)))


def note_call(thread: Thread, tool: str, arguments: Mapping[str, Any]) -> None:
    if known := _threads.get(thread):
        known.note_call(tool, arguments)


def urls_in(text: str, pattern: re.Pattern[str] = _FULL_URL) -> Iterator[URL]:
    """The URLs in prose. Where it is unclear whether punctuation belongs to one, both readings."""
    for found in set(pattern.findall(text)):
        for part in found.split("]("):  # A Markdown link whose label is a URL.
            bare = part.rstrip(".,;:!?'*]}")
            for reading in {part, bare, bare.removesuffix(")"), bare.rstrip(").")}:
                if url := link_from(URL(), reading if "://" in reading[:8] else f"https://{reading}"):
                    yield url


def _keys_in(text: str) -> Iterator[str]:
    return map(_key, urls_in(text, _URL))


def _key(url: URL) -> str:
    """Leaves out what cannot carry a secret to the server, or is spelt either way."""
    return f"{url.host_port_subcomponent}{url.raw_path.rstrip('/')}?{url.raw_query_string}".removeprefix("www.")
