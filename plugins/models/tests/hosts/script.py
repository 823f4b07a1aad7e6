"""What the server is asked, and what it can be told to reply, in no provider's format."""

import base64
import hashlib
import json
from dataclasses import dataclass, field

THOUGHT = "Let me see."


@dataclass
class Turn:
    """The model thinks before its text and before each call. It reads 1,000 tokens, 600 of them from the cache."""

    text: str = ""
    calls: tuple = ()
    #: `length`, `filter`, a fault before the finish (`none`, `cut`, `silent` or `error`), or a provider's own reason.
    ending: str = ""
    #: A word to the user, before the calls or the answer.
    note: str = ""

    def reason(self, whole, length, filter):
        return {"": whole, "length": length, "filter": filter}.get(self.ending, self.ending)


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict
    #: What the request says, as its format's reader found it.
    system: str = ""
    asked: list = field(default_factory=list)
    results: list = field(default_factory=list)
    replies: int = 0
    #: The signatures that the model could use, and how many it had to drop.
    signatures: list = field(default_factory=list)
    dropped: int = 0


@dataclass
class Stream:
    turn: Turn
    events: list
    #: The events that finish it, and the one that fails it.
    end: list
    error: dict


class Refused(Exception):
    """The request gets a 400 with this message."""


def demand(condition, complaint):
    if not condition:
        raise Refused(complaint)


def digest(*values):
    return base64.b64encode(hashlib.sha256(json.dumps(values, sort_keys=True).encode()).digest()[:18]).decode()


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]
