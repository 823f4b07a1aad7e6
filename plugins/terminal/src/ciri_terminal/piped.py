"""A request from the command line's words and standard input."""

import os
import select
import sys
from collections.abc import Sequence

from ciri_core import App, Attachment, UsageError

_WAIT_SECONDS = 3
_MAX_BYTES = 10_000_000


def read_request(app: App, words: Sequence[str]) -> tuple[str, list[Attachment]]:
    """The prompt, and what is attached to it. Input is the prompt itself if the words give none."""
    prompt = " ".join(word for word in words if word != "-")
    piped = _read_input() if sys.stdin and ("-" in words or _input_comes(app)) else ""
    if not prompt.strip() and (not words or "-" in words):
        return piped.strip(), []
    return prompt, [Attachment("standard input", piped)] if piped.strip() else []


def _input_comes(app: App) -> bool:
    if os.isatty(0):
        return False
    # Some callers leave a pipe open and never write to it.
    if not (ready := select.select([0], [], [], _WAIT_SECONDS)[0]):
        app.warn(f"No input came within {_WAIT_SECONDS} s, so ciri goes on without it. Add a `-` argument to wait.")
    return bool(ready)


def _read_input() -> str:
    with open(0, "rb", closefd=False) as stream:
        data = stream.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise UsageError(f"The piped input is over {_MAX_BYTES // 10**6} MB. Save it, and name it in the request.")
    if b"\0" in data:
        raise UsageError("The piped input is binary, not UTF-8 text. Save it, and attach it with @files:PATH.")
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
