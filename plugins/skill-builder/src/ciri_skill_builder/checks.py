"""What can be seen to be wrong with a draft without running it."""

import re
from collections.abc import Iterator
from pathlib import Path

from ciri_core import Problem
from ciri_harness import check_skill, list_skills
from ciri_harness.drafts import Draft, Scope

# The Agent Skills format's own limit.
_LONGEST_DESCRIPTION = 1024
_OWN_FILE = re.compile(r"(?<![\w/.-])(?:\./)?((?:scripts|references|assets)/[\w./-]*\.\w+)(?![\w<{*])")
_LINK = re.compile(r"]\((?![a-z]+:|[#/])([^)#\s]+\.\w+)")


def faults(draft: Draft, scope: Scope) -> Iterator[str]:
    skill = check_skill(draft.app, draft.path)
    if isinstance(skill, Problem):
        yield f"SKILL.md, line {skill.line}: {skill.cause}"
        return
    text = (draft.path / "SKILL.md").read_text(encoding="utf-8-sig") if draft.path / "SKILL.md" in draft.files else ""
    if not re.match(r"\s*---.*?^name\s*:.*?^---", text, re.DOTALL | re.MULTILINE) or not skill.description:
        yield "SKILL.md must open with front matter, between `---` lines, that has `name` and `description`."
    if skill.name != draft.name:
        yield f"`name` is {skill.name!r}, but the folder is {draft.name!r}. They must be the same."
    if len(skill.description) > _LONGEST_DESCRIPTION:
        yield f"`description` has {len(skill.description)} characters; the most is {_LONGEST_DESCRIPTION}."
    if not skill.instructions.strip():
        yield "SKILL.md has no instructions after its front matter."

    stronger = ("built-in", "core") if scope == "project" else ("built-in",)
    for other in list_skills(draft.app)[0]:
        if other.name.casefold() == draft.name and other.source in stronger:
            yield f"The {other.source} skill {other.name} would hide it. Choose another name."

    for name in dict.fromkeys(_OWN_FILE.findall(skill.instructions) + _LINK.findall(skill.instructions)):
        # A playbook may also name the project's own scripts.
        if not (draft.path / name).exists() and not (draft.app.folders.root / name).exists():
            yield f"SKILL.md names {name}, which does not exist. Write it, or take the mention out."
    for helper in _untested(draft):
        yield f"{helper.relative_to(draft.path)} has no test. Add one in tests/ that runs or imports it."


def python_helpers(draft: Draft) -> list[Path]:
    sources = (file for file in draft.files if file.suffix == ".py" and not file.is_relative_to(draft.path / "tests"))
    return [file for file in sources if file.name not in ("__init__.py", "conftest.py")]


def python_tests(draft: Draft) -> list[Path]:
    return [file for file in draft.files if file.suffix == ".py" and file.is_relative_to(draft.path / "tests")]


def _untested(draft: Draft) -> list[Path]:
    """Helpers that no test names, directly or through another helper."""
    untested, reached = python_helpers(draft), python_tests(draft)
    while reached:
        source = draft.files[reached.pop()].decode(errors="replace")
        named = [helper for helper in untested if re.search(rf"\b{re.escape(helper.stem)}\b", source)]
        untested, reached = [helper for helper in untested if helper not in named], reached + named
    return untested
