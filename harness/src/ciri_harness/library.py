"""The skills and memory of one request, read once for all of its agents."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

from ciri_core import App, Context, Section, Thread, one_line

from .memory import memory_text
from .skills import Skill, list_skills

_ALL_LISTED = 20
_SHORTLIST = 8
_COMMON_WORDS = (
    "a an and are as at be by for from how i in is it me my of on or our that the this to use we when with you"
)


def library_of(thread: Thread) -> "Library":
    return thread.stash(Shelf).library


class Shelf:
    """Holds a thread's library from one request's start to the next's."""

    def __init__(self, thread: Thread) -> None:
        self._app = thread.app

    @cached_property
    def library(self) -> "Library":
        return Library(self._app)

    def clear(self) -> None:
        vars(self).pop("library", None)


class Library:
    def __init__(self, app: App) -> None:
        self._app = app
        self._memory: str | None = None
        self._briefings: dict[str, str] = {}
        skills, problems = list_skills(app)
        for problem in problems:
            if problem.fatal:
                app.warn(str(problem))
        self._listed = [skill for skill in skills if skill.listed]
        self._by_name = {skill.folder.name.casefold(): skill for skill in skills}
        self._by_name |= {skill.name.casefold(): skill for skill in skills}

    def find(self, name: str) -> Skill | None:
        """By its own name or its folder's, in any letter case."""
        return self._by_name.get(name.strip().casefold())

    def briefing(self, skill: Skill) -> str:
        if skill.name not in self._briefings:
            self._briefings[skill.name] = skill.briefing()
        return self._briefings[skill.name]

    def search(self, text: str) -> list[Skill]:
        """The best few. Rare words count most, and twice in a name."""
        scores: defaultdict[int, float] = defaultdict(float)
        for word in _words(text[:2000]):
            for number, weight in self._index.get(word, ()):
                scores[number] += weight
        return [self._listed[number] for number in sorted(scores, key=lambda n: (-scores[n], n))[:_SHORTLIST]]

    def sections(self, context: Context) -> Iterator[Section]:
        if self._memory is None:
            self._memory = memory_text(context)
        if self._memory:
            yield Section(self._memory)
        for name in context.agent.skills:
            if skill := self.find(name):
                yield Section(f'<skill name="{skill.name}">\n{self.briefing(skill)}\n</skill>')
            else:
                self._app.warn(f"The subagent {context.agent.name} preloads the skill {name}, which does not exist.")
        if self._listed and any(tool.name == "load_skill" for tool in context.tools):
            yield self._overview
            if len(self._listed) > _ALL_LISTED and (best := self.search(context.request)):
                yield Section(listing("Skills that may suit this request:", best), varies=True)

    @cached_property
    def _overview(self) -> Section:
        advice = "Before work that a skill covers, read it with `load_skill`"
        if len(self._listed) <= _ALL_LISTED:
            return Section(listing(f"{advice}:", self._listed))
        return Section(f"{advice}. There are {len(self._listed)}; give it keywords for a name to search them.")

    @cached_property
    def _index(self) -> dict[str, list[tuple[int, float]]]:
        """For each word, the skills that have it and its weight in each."""
        described = [Counter([*_words(s.name), *_words(f"{s.name} {s.description[:1024]}")]) for s in self._listed]
        holders = Counter(word for words in described for word in words)
        index = defaultdict(list)
        for number, words in enumerate(described):
            # A long description matches more by chance.
            brevity = 1 / math.log(10 + len(words))
            for word, count in words.items():
                index[word].append((number, count * brevity * math.log(1 + len(described) / holders[word])))
        return index


def listing(heading: str, skills: Iterable[Skill]) -> str:
    return "\n".join([heading, *(f"- {skill.name}: {one_line(skill.description, 300)}" for skill in skills)])


def _words(text: str) -> set[str]:
    """Cut short, so that `tagging`, `tags` and `tagged` meet. Each Chinese or Japanese character is a word."""
    words = set(re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", text.lower())).difference(_COMMON_WORDS.split())
    return set(map(_stem, words))


@lru_cache(maxsize=8192)
def _stem(word: str) -> str:
    for ending in ("s", "ing", "ed", "e"):
        if word.endswith(ending) and len(word) - len(ending) > 2:
            word = word.removesuffix(ending)
    return (word[:-1] if len(word) > 3 and word[-1] == word[-2] else word)[:7]
