"""Whether a request opens with a trigger phrase, and whether the phrase can then mean only one thing."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile

from . import english


def _any(words: Iterable[str]) -> str:
    """A pattern for one of these words in `spaced` text."""
    return f"(?:(?:{'|'.join(map(re.escape, sorted(words)))}) )"


# A quotation mark stays on its word, so a quoted phrase matches nothing.
_WORD = re.compile(r"\S*[^\s.,;:!?]|\S")
_SPELLINGS = {"what is": "what's", "whats": "what's", "specialised": "specialized", "sub-agent": "subagent"}
_SPELLING = re.compile(rf"\b({'|'.join(_SPELLINGS)})\b", re.IGNORECASE)
_WEB_ADDRESS = re.compile(r"https?://\S+|([\w-]+\.)+(com|org|net|io|dev|gov|edu|ai|[a-z]{2}(?=/))(/\S*)?")
_LOCAL_ADDRESS = re.compile(r"(https?://)?(localhost|127\.0\.0\.1|0\.0\.0\.0)\b.*")
_SOURCE_FILE = re.compile(r"(?!node\.js)[\w./-]+\.(py|[jt]sx?|go|rs|java|kt|rb|php|c|h|cpp|cs|swift|lua|sql)")
_PATH_OR_CODE = re.compile(r"[`@].*|.*/.*|.*\.(md|txt|json|ya?ml|toml|csv|pdf|docx|xlsx)")
_PLACE = re.compile(r"(to|in|into) (the|each|every) ")

# These are the pieces of a phrase's pattern.
_COURTESY = _any(english.COURTESIES)
_VERB = f"(?!{_any(english.EDITS | english.STOP_WORDS)})[a-z]+ "
_DETERMINER = _any(english.DETERMINERS)
_MODIFIERS = rf"(?:(?!{_any(english.STOP_WORDS | english.CONNECTIVES)})\w\S* ){{0,3}}?"
_NAME = r"(?-i:[A-Z]\S* )+"
_NOUN_END = rf"(?=$|[.!?,;:—\d-]|{_any(english.CONNECTIVES)})"
_NO_PREDICATE = f"(?!{_any(english.PREDICATES)})"


def spaced(text: str) -> str:
    """The text as patterns read it: each word and punctuation mark ends in one space, and a line in a full stop."""
    text = text.replace("\u2019", "'").replace("\ufeff", "").strip().replace("\n", " . ")
    text = _SPELLING.sub(lambda found: _SPELLINGS.get(found[0].lower(), found[0]), text)
    return "".join(f"{word} " for word in _WORD.findall(text))


class Trigger:
    """A subagent's trigger phrase. Words in brackets at its end stand for any one thing of that kind."""

    def __init__(self, text: str, built_in: bool) -> None:
        self.text, self._built_in = text, built_in
        fixed, _, bracketed = text.lower().partition("[")
        self._words = spaced(fixed.rstrip(" .!?")).split()
        self._kind = "".join(bracketed.partition("]")[0].split()[-1:])
        self.length = len(self._words) + bool(self._kind)
        has_article = not english.ARTICLES.isdisjoint(self._words)
        self._ends_in_noun = bool(self._kind) or (has_article and self._words[-1] not in english.OPEN_ENDS)

    def rest(self, request: str) -> list[str] | None:
        """The words after the phrase in its sentence, or None if the `spaced` request does not open with it."""
        # Compiling is slow, and most phrases are nowhere in the request.
        if not self._words or self._words[0] not in request.lower():
            return None
        if not (found := self._pattern.match(request)):
            return None
        return list(takewhile(lambda word: word not in ".!?", request[found.end() :].lower().split()))

    def doubt(self, rest: Sequence[str], follow_up: bool) -> str | None:
        """Why a request that opens with the phrase, and goes on with `rest`, may be for someone else."""
        if self.length == 1 or " ".join(self._words) in english.EVERYDAY_PHRASES:
            return f'"{self.text}" can mean several things'
        if self._leans_back(rest, follow_up):
            return "the request leans on earlier ones"
        # The user's own subagents may well work on the project's files.
        if self._built_in and self._points_at_project(rest):
            return "the request may be about the project's own files"
        return None

    def _leans_back(self, rest: Sequence[str], follow_up: bool) -> bool:
        """Whether the phrase is asked of something named before: "a skill for that", but not "a skill that …"."""
        if rest[:1] == ["that"] and self._ends_in_noun:
            return False
        subject = _first_clause(rest)[:4]
        # In a first request, "this contract" is at hand.
        return not english.BACKWARD.isdisjoint(subject) or "this" in (subject if follow_up else rest[-1:])

    def _points_at_project(self, rest: Sequence[str]) -> bool:
        if any(map(_SOURCE_FILE.fullmatch, rest)):
            return True
        if self.text in english.WEB_PHRASES:
            return any(map(_is_in_project, _first_clause(rest)))
        return bool(_PLACE.match(" ".join(rest)))  # "Add a skill to the Player class".

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        phrase = self._loosely()
        # "A skill" is not "a skill tree", but "find online" and "browse to" may go on with any word.
        forms = [phrase + (_NOUN_END if self._ends_in_noun else _NO_PREDICATE)]
        if len(self._words) == 2 and not self._kind and self._words[1] not in english.CONNECTIVES:
            verb, last = map(re.escape, self._words)  # "Find the manual online", "escalate this ticket".
            forms.append(f"{verb} {_DETERMINER}{_MODIFIERS}{last}s? {_NOUN_END}")
        if not self._built_in:  # "File my March expense report".
            forms.append(f"{_VERB}{_DETERMINER}{_MODIFIERS}{phrase}{_NOUN_END}")
        return re.compile(f"{_COURTESY}*(?:{'|'.join(forms)})", re.IGNORECASE)

    def _loosely(self) -> str:
        """The phrase as a pattern. Articles may differ, adjectives may follow them, and nouns may be plural."""
        pattern = ""
        for word in self._words:
            if pattern and word in english.DETERMINERS:
                # "Build the toolkit" is about one that exists, and a builder makes new ones.
                new = "(?!the )" if self._built_in and word != "the" else ""
                pattern += f"(?:me |us )?{new}{_DETERMINER}?{_MODIFIERS}"
            else:
                pattern += re.escape(word) + ("s? " if pattern or self.length == 1 else " ")
        if self._kind:
            pattern += f"{_DETERMINER}?(?:{_MODIFIERS}{re.escape(self._kind)}s? |{_NAME}|(?:{_WEB_ADDRESS.pattern}) )"
        return pattern


def _first_clause(words: Sequence[str]) -> list[str]:
    return list(takewhile(lambda word: word not in ("and", "then"), words))


def _is_in_project(word: str) -> bool:
    if _LOCAL_ADDRESS.fullmatch(word):
        return True
    is_part = word in english.PROJECT or word.removesuffix("s") in english.PROJECT
    return is_part or bool(_PATH_OR_CODE.fullmatch(word) and not _WEB_ADDRESS.fullmatch(word))
