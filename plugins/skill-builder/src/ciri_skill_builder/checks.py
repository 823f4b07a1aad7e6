"""What can be seen to be wrong with a draft without running it."""

import re
from collections.abc import Iterator
from pathlib import Path

from ciri_core import Problem
from ciri_harness import Skill, check_skill, list_skills
from ciri_harness.drafts import Draft, Scope

# The Agent Skills format's own limit.
_LONGEST_DESCRIPTION = 1024
_FRONT_MATTER_WITH_NAME = re.compile(r"\s*---.*?^name\s*:.*?^---", re.DOTALL | re.MULTILINE)
# Such as scripts/x.py, but not as part of a longer path or of a pattern.
_OWN_FILE = re.compile(r"(?<![\w/.-])(?:\./)?((?:scripts|references|assets)/[\w./-]*\.\w+)(?![\w<{*])")
# A Markdown link to a file, as against a URL, an anchor or an absolute path.
_LINK = re.compile(r"]\((?![a-z]+:|[#/])([^)#\s]+\.\w+)")


def faults(draft: Draft, scope: Scope) -> Iterator[str]:
    skill = check_skill(draft.app, draft.path)
    if isinstance(skill, Problem):
        yield f"SKILL.md, line {skill.line}: {skill.cause}"
        return
    yield from _format_faults(draft, skill)
    yield from _hidden(draft, scope)
    yield from _missing_files(draft, skill)
    for helper in _untested(draft):
        yield f"{helper.relative_to(draft.path)} has no test. Add one in tests/ that runs or imports it."


def python_helpers(draft: Draft) -> list[Path]:
    tests = python_tests(draft)
    sources = [file for file in draft.files if file.suffix == ".py" and file not in tests]
    return [file for file in sources if file.name not in ("__init__.py", "conftest.py")]


def python_tests(draft: Draft) -> list[Path]:
    return [file for file in draft.files if file.suffix == ".py" and file.is_relative_to(draft.path / "tests")]


def _format_faults(draft: Draft, skill: Skill) -> Iterator[str]:
    """The format asks more of a skill than ciri needs to load one, and other programs hold to it."""
    text = draft.files.get(draft.path / "SKILL.md", b"").decode("utf-8-sig", errors="replace")
    if not _FRONT_MATTER_WITH_NAME.match(text) or not skill.description:
        yield "SKILL.md must open with front matter, between `---` lines, that has `name` and `description`."
    if skill.name != draft.name:
        yield f"`name` is {skill.name!r}, but the folder is {draft.name!r}. They must be the same."
    if len(skill.description) > _LONGEST_DESCRIPTION:
        yield f"`description` has {len(skill.description)} characters; the most is {_LONGEST_DESCRIPTION}."
    if not skill.instructions.strip():
        yield "SKILL.md has no instructions after its front matter."


def _hidden(draft: Draft, scope: Scope) -> Iterator[str]:
    stronger = ("built-in", "core") if scope == "project" else ("built-in",)
    installed, _ = list_skills(draft.app)
    for other in installed:
        if other.name.casefold() == draft.name and other.source in stronger:
            yield f"The {other.source} skill {other.name} would hide it. Choose another name."


def _missing_files(draft: Draft, skill: Skill) -> Iterator[str]:
    named = {*_OWN_FILE.findall(skill.instructions), *_LINK.findall(skill.instructions)}
    for name in sorted(named):
        # A playbook may also name the project's own scripts.
        if not (draft.path / name).exists() and not (draft.app.folders.root / name).exists():
            yield f"SKILL.md names {name}, which does not exist. Write it, or take the mention out."


def _untested(draft: Draft) -> list[Path]:
    """Helpers that no test names, directly or through another helper."""
    untested = python_helpers(draft)
    to_read = python_tests(draft)
    while to_read:
        source = draft.files[to_read.pop()].decode(errors="replace")
        for helper in list(untested):
            if re.search(rf"\b{re.escape(helper.stem)}\b", source):
                untested.remove(helper)
                to_read.append(helper)
    return untested
