"""Deletes a thread, and with it what the user typed there."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from ciri_core import App, CiriError, Thread

from .history_file import Entry, HistoryFile

# The journal keeps what was said, without the opening that says to whom.
_ADDRESS = re.compile(
    r"""\A\s*(?:
        @subagents:(?:"[^"]+"|[^\s\u2013\u2014]+) \s* (?:[\u2013\u2014]|--?(?=\s|$))?
        | /tasks \s+ (?:message\s+\S+|\S+\s+message)
    )""",
    re.VERBOSE,
)


async def delete_thread(app: App, thread_id: str) -> None:
    """The history goes first, so that after a failure the thread is still there to delete again."""
    history = HistoryFile(app)
    async with Thread(app, thread_id) as thread:
        try:
            with history.locked():
                entries = history.read()
                gone = {entry for entry in entries if entry.thread == thread.id}
                gone.update(_unlabelled(app, thread, entries))
                if gone:
                    history.replace([entry for entry in entries if entry not in gone])
        except OSError as error:
            raise CiriError(f"Nothing was deleted, as {history.path} cannot be rewritten: {error.strerror}") from None
    app.threads.delete(thread_id)


def _unlabelled(app: App, thread: Thread, entries: Sequence[Entry]) -> Iterator[Entry]:
    """The thread's entries among those that name no thread: the ones with its words that are nearest in time."""
    missing = Counter(map(_words, thread.user_texts))
    missing.subtract(_words(entry.text) for entry in entries if entry.thread == thread.id)
    matches = defaultdict(list)
    for entry in entries:
        if not entry.thread and missing[_words(entry.text)] > 0:
            matches[_words(entry.text)].append(entry)
    requests = cache(lambda name: app.threads.read(name).requests)

    def distance(entry: Entry, name: str) -> tuple[bool, float]:
        """A line comes before or during its request. One that seems to come after had another clock."""
        sent = entry.sent
        return min((sent > each.ended, max(each.started - sent, sent - each.ended, 0)) for each in requests(name))

    ids = app.threads.ids()
    for words, found in matches.items():
        rivals = [name for name in ids if any(_words(request.text) == words for request in requests(name))]
        own = [e for e in found if all(distance(e, thread.id) <= distance(e, rival) for rival in rivals)]
        yield from sorted(own, key=lambda entry: distance(entry, thread.id))[: missing[words]]


def _words(text: str) -> str:
    return " ".join(_ADDRESS.sub("", text).split())
