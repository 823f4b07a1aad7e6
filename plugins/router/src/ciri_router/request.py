"""Reading a request: its words and clauses, and what it refers to."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from . import vocabulary as known
from .keywords import stem

#: Only this much of a request is read, so that a huge one costs no more than a short one.
LONGEST = 1000

_CODE_SPAN = re.compile(r"```.*?(?:```|$)|`[^`]*`?", re.DOTALL)
_QUOTATION = re.compile(r"""["“«][^"”»]*["”»]?|(?<!\w)'[^\n]*?'(?!\w)|^>[^\n]*""", re.MULTILINE)
_IDENTIFIER = re.compile(
    r"\w_\w|\w\(\)?$|^[a-z]{2,}[A-Z][a-z]|::|^--\w|^[A-Za-z]{2,}\.[a-z]{2}|^(?:docs|lib|tests?|apps?|packages)/|^[a-z]+/[a-z]+/"
)
_SPELLINGS = {
    "what's": "what is",
    "whats": "what is",
    "lookup": "look up",
    "specialised": "specialized",
    "sub-agent": "subagent",
}
_STRAIGHT = str.maketrans("\u2018\u2019\u2014", "''\n")


class Word:
    """A word as typed, with the punctuation that follows it. A code span is one word, and so is a quotation."""

    def __init__(self, text: str, stop: str = "") -> None:
        self.text, self.stop, self.low = text, stop, text.casefold()

    def among(self, words: frozenset[str]) -> bool:
        """Whether it is one of these, or the plural or possessive of one."""
        return any(self.low.removesuffix(ending) in words for ending in ("s", "'s", "es", ""))

    @property
    def is_address(self) -> bool:
        """Whether it is the address of a public website."""
        host = self.low.split("://")[-1].partition("/")[0]
        name, _, top = host.rpartition(".")
        is_url = self.low.startswith(("http://", "https://", "www.")) and top.isalpha() and top != "local"
        return bool(name) and "@" not in name and (is_url or top in known.TOP_LEVEL_DOMAINS)

    @property
    def is_name(self) -> bool:
        return self.text != self.low and not self.low.startswith("i'") and len(self.text) > 1 and not self.is_source

    @property
    def is_file(self) -> bool:
        suffix = self.low.rpartition(".")[2] if "." in self.low else ""
        return not self.is_address and (suffix in known.DOCUMENT_SUFFIXES or self.low.startswith("@"))

    @property
    def is_source(self) -> bool:
        """Whether it is code, an identifier, a folder, a source file or a local address."""
        text = self.text
        if self.is_address or self.is_file or (text[0].isupper() and text.endswith(".js")):  # Node.js
            return False
        last_hump = next((text[i:] for i in range(len(text) - 1, 0, -1) if text[i].isupper()), "")
        return (
            text == "`"
            or text.endswith("/")
            or text.startswith(("/", "./", "../", "~/", "src/", "http", "localhost", "127."))
            or ("." in text and self.low.rpartition(".")[2].partition(":")[0] in known.SOURCE_SUFFIXES)
            or last_hump.casefold() in known.CODE_LIKE
            or bool(_IDENTIFIER.search(text))
        )


def words_of(text: str) -> list[Word]:
    text = _CODE_SPAN.sub(" ` ", text[:LONGEST].translate(_STRAIGHT))
    text = text.lower() if text.isupper() else text
    words: list[Word] = []
    for line in _QUOTATION.sub(' " ', text).splitlines():
        for piece in line.split():
            bare = piece.lstrip("(*\ufeff").rstrip(".,;:!?)*…")
            if bare.strip("-\u2013"):
                words += map(Word, _SPELLINGS.get(bare.casefold(), bare).split())
            if words and (piece[-1] in ".,;:!?" or not bare.strip("-\u2013")):
                words[-1].stop = piece[-1]
        if words:
            words[-1].stop = words[-1].stop or "."
    return words


def first_sentence(words: Sequence[Word]) -> Sequence[Word]:
    return words[: next((i + 1 for i, word in enumerate(words) if word.stop in (".", "?", "!")), len(words))]


def orders(words: Sequence[Word]) -> Iterator[int]:
    """The places where the request's own verb may stand: past courtesies, and past remarks that set the scene."""
    in_remark = False
    for index, word in enumerate(words):
        if word.low in known.HEDGES and (not in_remark or word.stop or word.low.startswith("sa")):
            return
        if not in_remark:
            # "We connect to it" tells, where "can we connect to it" asks.
            subject = [other.low for other in words[max(index - 2, 0) : index]]
            if subject[-1:] not in (["i"], ["we"]) or subject[0] in ("can", "could", "should"):
                yield index
            if word.low not in known.COURTESIES or (word.low == "how" and not _says(words, index, "how about")):
                opening = next((i + 1 for i in reversed(range(index)) if words[i].stop), 0)
                if words[opening].low not in known.SCENE_SETTERS or word.low in known.EDITS:
                    return
                in_remark = True
        if in_remark and word.stop == ":":
            return  # What follows is shown, not asked.
        in_remark = in_remark and not word.stop


def about_code(words: Sequence[Word]) -> bool:
    """Whether a request, or a subagent's description, is about a program's source."""
    if any(words[index].low in known.EDITS - {"run"} for index in orders(words)):
        return True
    if len(words) > 1 and words[0].low == "make" and words[1].low not in ("a", "an", "me", "us", "some"):
        return True
    if sum(word.among(known.CODE_LIKE) for word in words) >= max(2, len(words) / 5):
        return True
    for before, word in pairwise([Word("."), *words]):
        if word.is_source or word.among(known.PROGRAMMING | known.TOOLING):
            return True
        if word.among(known.CODE) and before.low not in known.OTHER_CODES:
            return True
    return False


def hints_at_code(words: Sequence[Word]) -> bool:
    """Whether it is a terse order with a word that may be a programmer's: "count words lazily for large files"."""
    is_terse = len(words) <= 10 and words[0].low not in known.COURTESIES
    return is_terse and any(word.among(known.CODE_LIKE - {"code"}) for word in words[1:])


def asks(words: Sequence[Word], verb: str) -> bool:
    """Whether a sentence asks for something, perhaps with this verb stem. A report of a fault does not."""
    openings = (word for before, word in pairwise([Word(".", "."), *words]) if before.stop in (".", "?", "!"))
    return any(word.low in known.ASKING or stem(word.low) == verb for word in openings)


def about_project(words: Sequence[Word]) -> bool:
    """Whether the words point at something here: a file, "this test", "our code"."""
    for index, word in enumerate(words):
        if word.is_source or word.is_file or word.among(known.PROJECT) or word.low in ("here", "we", "locally"):
            return True
        owned = words[index + 1 : index + 4] if word.low in ("this", "these", "our", "my") else ()
        if any(other.among(known.CODE_LIKE) for other in owned):
            return True
    return False


def goes_on_to_edit(words: Sequence[Word]) -> bool:
    """Whether a later clause orders a change: "… and upgrade it"."""
    return any((a.stop or a.low in ("and", "then")) and b.low in known.EDITS for a, b in pairwise(words))


def leans_back(words: Sequence[Word], follow_up: bool) -> bool:
    """Whether the request needs earlier ones to be understood. With none before it, only plain signs count."""
    while len(words) > 1 and words[0].low in known.COURTESIES and words[0].stop:
        words = words[1:]
    words = first_sentence(words)
    if not words or words[0].low in ("and", "but", "no", "yes", "actually") or _says(words, 0, "what about"):
        return True
    if words[0].low == "also" and not words[0].stop:
        return True
    if follow_up and (words[0].low == "then" or _says(words, 0, "how about")):
        return True
    for index, word in enumerate(words):
        is_our_doing = index and words[index - 1].low == "you" and (word.low in known.PAST or word.low.endswith("ed"))
        if word.low in known.BACKWARD or is_our_doing or (word.low in ("one", "ones", "this", "that") and word.stop):
            return True
        if word.low in known.PRONOUNS and _points_back(words, index):
            # In a first request, "this contract" is attached or at hand, and a late "it" has its noun before it.
            has_noun = word.low in known.DETERMINERS and not word.stop and words[index + 1].low not in known.STOP_WORDS
            if follow_up or (not has_noun and sum(w.low not in known.STOP_WORDS for w in words[:index]) < 3):
                return True
    return False


def _points_back(words: Sequence[Word], index: int) -> bool:
    word = words[index]
    if word.low in ("it", "its", "them") and any(other.is_address for other in words[:index]):
        return False
    if word.stop:
        return True
    if words[index + 1].among(known.PERIODS) or words[index + 1].low == "possible":
        return False
    # "A skill that reviews" has its noun right there; "look up that" and "research that library" do not.
    is_relative = word.low == "that" and any(
        other.low in ("a", "an", "so") for other in words[max(index - 5, 0) : index]
    )
    return not is_relative or words[index - 1].low in known.CONNECTIVES - {"so"}


def _says(words: Sequence[Word], index: int, phrase: str) -> bool:
    expected = phrase.split()
    return [word.low for word in words[index : index + len(expected)]] == expected
