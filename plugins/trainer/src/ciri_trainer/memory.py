"""The memory files: what each is for, the paths that they name, and keeping the user's edits."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path

INDEX = "AGENT.md"
FILES = {
    INDEX: "what the project is, how it is laid out, and how its commonest tasks are done",
    "architecture.md": "its modules or parts, how data or documents flow between them, and what it depends on",
    "conventions.md": "its style, naming and tone",
    "domain.md": "its concepts, glossary and main entities",
    "workflows.md": "its recurring processes, step by step",
}
_FILE_ENDINGS = (
    "py js jsx ts tsx go rs java rb c h cpp sh md rst txt toml yaml yml json cfg ini csv pdf docx xlsx pptx html sql"
)


def dead_paths(text: str, root: Path, files: Sequence[str]) -> dict[str, int]:
    """The paths in backticks or links that lead nowhere, with their lines. The end of a real path is enough."""
    dead: dict[str, int] = {}
    prose = re.sub(r"(?s)```.*?```", lambda block: "\n" * block[0].count("\n"), text)
    for number, line in enumerate(prose.splitlines(), start=1):
        for quoted, linked in re.findall(r"`([^`]+)`|]\(([^)#]+)", line):
            name = re.sub(r"(:\d+(-\d+)?|::.*)$", "", quoted or linked).removeprefix("./")
            if _is_path(name, root) and name not in FILES and not _exists(name, root, files):
                dead.setdefault(name, number)
    return dead


def _is_path(name: str, root: Path) -> bool:
    """As against a command, a pattern, a dotted name or something like `application/json`."""
    if not re.fullmatch(r"\.?\w[\w.-]*(/[\w. -]*)*", name) or re.search(r"YY|NAME| -", name):
        return False
    first, slash, _ = name.partition("/")
    is_file = Path(name).suffix[1:] in _FILE_ENDINGS.split() and (bool(slash) or not re.match(r"[A-Z]\w+\.js$", name))
    return is_file or name.endswith("/") or bool(slash and (root / first).is_dir())


def _exists(name: str, root: Path, files: Sequence[str]) -> bool:
    if name.removeprefix(".ciri/").removeprefix("memory/") in ("", *FILES):  # These are about to be written.
        return True
    return (root / name).exists() or any(f"/{name.rstrip('/')}/" in f"/{file}/" for file in files)


class Edits:
    """What the user did to a generated file: the lines that they removed, and the blocks that they added."""

    def __init__(self, generated: str, current: str) -> None:
        before, after = generated.splitlines(), current.splitlines()
        #: Each block, after the heading that it stood under.
        self.added: list[tuple[str, list[str]]] = []
        # Deleting the whole file asks for a new one. Markup, such as a fence, is not the user's to forbid.
        self.removed = {
            line for line in set(before) - set(after) if after and re.search(r"\w", line) and line[:3] != "```"
        }
        for change, _, _, start, end in difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
            if change in ("insert", "replace") and (block := "\n".join(after[start:end]).strip("\n")).strip():
                heading = next((line for line in reversed(after[:start]) if _is_heading(line)), "")
                self.added.append((heading, block.splitlines()))

    def without(self, text: str) -> str:
        """New text, less any of the user's blocks that it repeats, which must stay theirs."""
        for _, block in self.added:
            text = f"\n{text}".replace("\n{}\n".format("\n".join(block)), "\n", 1)[1:]
        return text

    def applied_to(self, text: str) -> str:
        lines = [line for line in text.splitlines() if line not in self.removed]
        for heading, block in self.added:
            start = lines.index(heading) + 1 if heading in lines else len(lines)
            end = next((n for n in range(start, len(lines)) if _is_heading(lines[n])), len(lines))
            lines[end:end] = [*[""] * bool(end and lines[end - 1]), *block, *[""] * (end < len(lines))]
        return "\n".join(lines) + "\n"


def _is_heading(line: str) -> bool:
    return line.startswith("## ")
