"""Whether a request uses a trigger phrase to ask for that job, or merely contains it."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import dropwhile

from . import vocabulary as known
from .keywords import stem
from .request import Word, about_project, first_sentence, goes_on_to_edit, words_of

# These may part from their verb: "find the manual online".
_PARTICLES = ("up", "online")
_MOST_ADJECTIVES = 3


class Phrase:
    """A trigger phrase. Words in brackets at its end stand for any one thing of that kind."""

    def __init__(self, text: str) -> None:
        self.text = text
        fixed, _, placeholder = text.partition("[")
        self._words = [word.low for word in words_of(fixed)]
        self._kind = "".join(placeholder.partition("]")[0].casefold().split()[-1:])
        content = [word for word in self._words if word not in known.STOP_WORDS]
        self.length = len(content) + bool(self._kind)
        #: A bare verb such as "look up" says nothing of the job; its object does.
        self.is_bare = self.length < 2

    def opens(self, words: Sequence[Word], start: int, *, outward: bool) -> bool:
        """Whether the order at `start` is this phrase. If `outward`, a bare verb must point away from the project."""
        if (end := self._match(words, start)) is None:
            return False
        rest = () if words[end - 1].stop in (".", "?", "!") else first_sentence(words[end:])
        if rest and rest[0].low in known.PREDICATES:
            return False
        if self._kind:
            return _fills(self._kind, rest) and not goes_on_to_edit(words[end:])
        is_parted = self._words[-1] in _PARTICLES and end - start > len(self._words)
        if self.is_bare or is_parted:
            subject = [*words[start + 1 : end], *rest] if is_parted else rest
            return not outward or (
                _points_outward(subject, words, "the" in self._words) and not goes_on_to_edit(words[end:])
            )
        names_a_thing = bool(known.ARTICLES.intersection(self._words)) and self._words[-1] not in known.CONNECTIVES
        if names_a_thing and not _ends_noun(words, end - 1):
            return False
        if not outward:
            return True
        if self._words[-1] == "online":  # It may be an adjective: "find online users".
            is_worldly = any(word.among(known.WORLDLY) or _is_proper(word) for word in rest)
            return not about_project(rest) and (is_worldly or not any(word.among(known.CODE_LIKE) for word in rest))
        exists_already = "the" not in self._words and any(word.low == "the" for word in words[start:end])
        is_ambiguous = "role" in self._words  # Often a database's, or a program's own.
        return not exists_already and not _is_part_of_a_program(words[end - 1 : end + len(rest)], is_ambiguous)

    def is_object(self, words: Sequence[Word], start: int) -> bool:
        """Whether the order at `start` acts on this phrase, as "file my expense report" does on "expense report"."""
        if self._kind or words[start].low in known.EDITS | known.STOP_WORDS | known.COURTESIES:
            return False
        for index in range(start + 1, min(start + 2 + _MOST_ADJECTIVES, len(words))):
            if words[index - 1].stop or words[index - 1].low in known.CONNECTIVES - known.DETERMINERS:
                break
            if (end := self._match(words, index)) is not None:
                return _ends_noun(words, end - 1)
        return False

    def _match(self, words: Sequence[Word], start: int) -> int | None:
        """Where the phrase ends, if it begins at `start`. Articles may differ, and adjectives may follow them."""
        index, slack = start, 0
        for position, expected in enumerate(self._words):
            if expected in known.ARTICLES:
                slack = 1 + _MOST_ADJECTIVES
                continue
            is_particle = position == 1 and expected in _PARTICLES
            slack = 8 if is_particle else max(slack, position == 1)  # "Review this contract", "build me a toolkit".
            for at in range(index, min(index + slack + 1, len(words))):
                if self._same(words, at, expected, is_verb=position == 0):
                    break
                skippable = known.DETERMINERS | {"me", "us"}
                may_skip = words[at].low in skippable or (slack > 1 and words[at].low not in known.CONNECTIVES)
                if words[at].stop or words[at].low in known.PREDICATES or not (may_skip or is_particle):
                    return None
            else:
                return None
            if is_particle and at > index and not _ends_noun(words, at):
                return None
            index, slack = at + 1, 0
        return index if index > start else None

    def _same(self, words: Sequence[Word], at: int, expected: str, *, is_verb: bool) -> bool:
        word = words[at]
        if is_verb and at and words[at - 1].low in ("mind", "about", "try"):
            return stem(word.low) == stem(expected)
        return word.low == expected or (word.low == f"{expected}s" and (at > 0 or len(self._words) == 1))


phrase = lru_cache(4096)(Phrase)


def _ends_noun(words: Sequence[Word], index: int) -> bool:
    following = words[index + 1].low if index + 1 < len(words) else ""
    return bool(words[index].stop) or following in known.CONNECTIVES or following.endswith("ing")


def _points_outward(subject: Sequence[Word], request: Sequence[Word], is_definite: bool) -> bool:
    """Whether what is asked about lies in the world: "today's ECB rate", but not "where login is defined"."""
    if all(word.low in known.STOP_WORDS | known.PRONOUNS for word in subject):
        return False
    if any(word.is_address for word in subject):
        return not any(word.is_source or word.is_file for word in request)
    if about_project(request) or any(_is_definite(subject, i) and w.among(known.CODE) for i, w in enumerate(subject)):
        return False
    opening = [word.low for word in subject[:2]]
    is_survey = "state of the art" in " ".join(word.low for word in subject)
    if (
        opening == ["how", "to"]
        or is_survey
        or any(word.among(known.WORLDLY) for word in subject)
        or _asks_for_release(request)
    ):
        return True
    if opening[0] in ("why", "where", "how", "whether", "what", "which", "and", "by") or any(
        w.among(known.CODE_LIKE) for w in request
    ):
        return False
    # "The allowed origins" and "unhandled rejections" describe what somebody here did.
    if any(word.low == "our" or (word.text.endswith("ed") and not word.is_name) for word in subject[:2]):
        return False
    if any(word.low in known.PREDICATES for word in dropwhile(lambda word: not word.stop, request)):
        return False  # It goes on to report something.
    if any(map(_is_proper, subject)) or subject[-1].low == "online":
        return True
    if len(subject) > 2 and any(word.among(known.EVERYDAY) for word in subject):
        return True
    # With no sign either way, only a bare topic will do. "The limit" is one that both sides know, so it is here.
    is_about = opening[0] in ("on", "in", "about")
    topic = subject[is_about:]
    is_plain = not any(word.low in known.STOP_WORDS | known.CONNECTIVES | known.QUANTIFIERS for word in topic)
    is_plain = is_plain and not (len(topic) == 1 and topic[0].low.endswith(("er", "ly")))  # "Research deeper".
    return is_plain and len(topic) <= 3 and (is_about or not is_definite)


def _asks_for_release(words: Sequence[Word]) -> bool:
    """Whether it asks after something's newest version: "the latest version of numpy", "the latest Rust release"."""
    lows = [word.low for word in words]
    kinds = [index for index, low in enumerate(lows) if low in ("version", "release", "docs")]
    is_named = any(lows[i + 1 : i + 2] in (["of"], ["for"]) or (i and words[i - 1].is_name) for i in kinds)
    return is_named and ("latest" in lows or "newest" in lows or "docs" in lows)


def _is_proper(word: Word) -> bool:
    return (
        word.is_name
        and "(" not in word.text
        and not word.among(known.AMBIGUOUS | known.CODE | known.SERVICES | known.DOCUMENT_SUFFIXES)
    )


def _is_definite(words: Sequence[Word], index: int) -> bool:
    """Whether a noun is "the test" or "the failing test", and not "tests" or "the Playwright test"."""
    for word in reversed(words[max(index - 3, 0) : index]):
        if word.low == "the":
            return True
        if word.low in known.CONNECTIVES | {"of"} or _is_proper(word) or word.low == "best":
            break
    return False


def _fills(kind: str, rest: Sequence[Word]) -> bool:
    """Whether `rest` opens with one outside thing of a kind: an address, "the BBC website", or a name."""
    lows = [word.low for word in rest]
    if "so" in lows and "can" in lows[lows.index("so") :][:4]:
        rest = rest[: lows.index("so")]  # "So you can …" may mention anything.
    thing = list(_noun_phrase(rest))
    after = rest[len(thing) :]
    named = [word for word in thing if word.low not in known.DETERMINERS | {"out"}]
    if not named or any(word.is_source or word.is_file or word.among(known.PROJECT) for word in rest):
        return False
    if thing[0].low == "that" or any(word.low in known.PREDICATES for word in named):
        return False
    if any(word.is_address for word in named):
        return True
    if about_project(after) or any(word.among(known.CODE) for word in rest) or _is_part_of_a_program(after):
        return False
    if after and after[0].low not in ("for", "to") and any(word.among(known.CODE_LIKE) for word in after):
        return False  # "On startup" says how a program should behave.
    is_site = kind in known.SITES
    if named[-1].among(known.SITES if is_site else known.SERVICES | {kind}):
        if any(word.among(known.CODE_LIKE) or word.low == "other" for word in named[:-1]):
            return False
        return not is_site or any(map(_is_proper, rest)) or (len(named) > 1 and named[-1].low == "website")
    if any(word.among(known.CODE_LIKE | known.SERVICES) for word in named):
        return False
    if is_site:
        return all(map(_is_proper, named)) and bool(after) and after[0].low in ("for", "to")
    return any(map(_is_proper, named)) or (
        len(named) <= 2 and thing[0].low not in known.ARTICLES and named[0].text.isalpha()
    )


def _noun_phrase(words: Sequence[Word]) -> Iterator[Word]:
    for index, word in enumerate(words):
        if word.low in known.CONNECTIVES and (index or word.low not in known.DETERMINERS | {"out"}):
            return
        yield word
        if word.stop:
            return


def _is_job(words: Sequence[Word], index: int) -> bool:
    """Whether a word belongs to the name of a job, such as "code review" or "a release manager"."""
    return any(word.among(known.JOBS) for word in words[index : index + 2])


def _is_part_of_a_program(words: Sequence[Word], placed: bool = False) -> bool:
    """Whether the thing is to go into the source: "a skill to the Player class", but not "a skill that tests …"."""
    begun = placed
    for index, (word, following) in enumerate(zip(words, [*words[1:], None], strict=False)):
        is_part = word.among(known.CODE_LIKE) and not word.among(known.PROJECT | known.HOMES)
        if placed and index and (word.is_source or word.is_file or (is_part and not _is_job(words, index))):
            return True
        if following is None:
            break
        is_infinitive = word.low == "to" and following.low not in known.DETERMINERS and following.text.isalpha()
        has_object = index + 2 < len(words) and words[index + 2].low not in known.PLACES
        is_gerund = word.low in ("for", "about", "on") and following.low.endswith("ing") and has_object
        is_description = word.low in ("that", "which", "who", "described", "documented", "specified")
        if is_description or is_gerund or (is_infinitive and placed == begun):
            break
        if word.low == "to" and placed == begun and not any(w.among(known.HOMES) for w in words[index : index + 4]):
            return True
        # "In Python" and "in docs/api.md" say how to build it and what from, not where it goes.
        is_material = following.among(known.LANGUAGES) or following.low.endswith(".md")
        placed = placed or (word.low in known.PLACES - {"from", "on"} and not is_material) or word.low == "of"
    return False
