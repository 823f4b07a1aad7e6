"""One of Claude Code's `deny` or `ask` rules, as ciri's. What cannot be said exactly is made stricter."""

import glob
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .access import Rule, command_pattern, with_same_power
from .tool_names import translate

_READING, _WRITING = ("read_file", "ls", "glob", "grep"), ("write_file", "edit_file")
# These rules are about a whole session, so a name covers neither more nor less than it does there.
_BARE = {
    "read": [Rule("read_file"), Rule("grep")],
    "edit": [Rule("edit_file"), *with_same_power(Rule("write_file"))],
    "notebookread": [Rule("read_file", "*.ipynb")],
    "notebookedit": [Rule("write_file", "*.ipynb")],
    "powershell": [Rule("execute", "pwsh:*")],
    "multiedit": [],
}
_PARAMETER = re.compile(r"(model|isolation|run_in_background|dangerouslyDisableSandbox|timeout)\s*:(?!\*$)")


class Anchors(NamedTuple):
    """The folders where a file's patterns start, each written as a pattern of ciri's."""

    #: For `/path`.
    source: Sequence[str]
    #: For `path` and `./path`.
    current: Sequence[str]


class Translation(NamedTuple):
    rules: Sequence[Rule]
    #: How they differ from what was written, if they do.
    caveat: str = ""


def translate_rule(kind: str, name: str, pattern: str, anchors: Anchors, agent: Callable[[str], str]) -> Translation:
    """`agent` gives a subagent's own name for any of its names."""
    tools = translate(name, "claude", restricts=True)
    if tools is None:
        return Translation([], "ciri has no such tool, so it does nothing")
    if not tools:
        return Translation([])
    tool = tools[0]
    if pattern in ("", "*"):
        return Translation(_BARE.get(name.lower(), with_same_power(Rule(tool))))
    if _PARAMETER.match(pattern):
        return Translation([], "ciri has no rules for a call's parameters, so it does nothing")

    if tool in (*_READING, *_WRITING):
        if pattern.startswith("!"):
            return Translation([], "ciri makes no exceptions to a rule, so these files stay guarded")
        # What may not be read may not be edited either.
        guards = ["write_file"] if tool in _WRITING else ["read_file", *["write_file"] * (kind == "deny")]
        return Translation([Rule(guard, path) for path in _paths(pattern, anchors) for guard in guards])
    if tool in ("execute", "load_skill"):
        rule = Rule(tool, command_pattern(re.sub(r"[?[]", r"[\g<0>]", pattern)))
        compound = re.search(r"\s(\||\|\||&&)\s|;\s", pattern)
        return Translation([rule], "each command of a line is matched by itself, so name just one" if compound else "")
    if tool == "web_fetch":
        site = pattern.removeprefix("domain:").strip().rstrip(".")
        return Translation([Rule(tool, site), Rule("browser", site)])
    if tool == "task":
        return Translation([Rule(tool, agent(each.strip())) for each in pattern.split(",") if each.strip()])
    return Translation([Rule(tool)], "it cannot be narrowed, so it covers the whole tool")


def _paths(pattern: str, anchors: Anchors) -> list[str]:
    """For a pattern in the syntax of gitignore."""
    pattern = re.sub(r"\\(.)", lambda escaped: glob.escape(escaped[1]), pattern.replace("[^", "[!"))
    pattern = re.sub(r"\[[^]/]+]", _usable_set, pattern)
    if pattern.startswith("//"):
        return [pattern[1:]]
    if pattern.partition("/")[0] == "~":
        return [pattern]
    if pattern.startswith("/"):
        return [f"{folder}{pattern}" for folder in anchors.source]
    # A lone name, or a lone folder's content, is guarded at any depth.
    if re.fullmatch(r"(?!\.\.?(/|$))[^/]+(/|/\*\*)?", pattern):
        pattern = f"**/{pattern}"
    return [f"{folder}/{pattern.removeprefix('./')}" for folder in anchors.current]


def _usable_set(brackets: re.Match[str]) -> str:
    """A range that runs backwards, as in `[2024-06] Reports`, shows that the brackets are part of a name."""
    backwards = any(first > last for first, last in re.findall(r"(.)-(.)", brackets[0][1:-1]))
    return glob.escape(brackets[0]) if backwards else brackets[0]
