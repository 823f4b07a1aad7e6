"""The memory files: what each is for, reading them, and the paths that they name."""

import re
from collections.abc import Sequence
from pathlib import Path

from ciri_core import App, CiriError

INDEX = "AGENT.md"
FILES = {
    INDEX: "what the project is, how it is laid out, and how its commonest tasks are done",
    "architecture.md": "its modules or parts, how data or documents flow between them, and what it depends on",
    "conventions.md": "its style, naming and tone",
    "domain.md": "its concepts, glossary and main entities",
    "workflows.md": "its recurring processes, step by step",
}

_CODE_BLOCK = re.compile(r"```.*?```", re.DOTALL)
_QUOTED_OR_LINKED = re.compile(r"`([^`]+)`|]\(([^)#]+)")
_PLACE_IN_FILE = re.compile(r"(:\d+(-\d+)?|::.*)$")
_PATH = re.compile(r"\.?\w[\w.-]*(/[\w. -]*)*")
_PLACEHOLDER_OR_OPTION = re.compile(r"YY|NAME| -")
_PRODUCT_NAME = re.compile(r"[A-Z]\w+\.js")
_FILE_NAME = re.compile(
    r".*\.(py|jsx?|tsx?|go|rs|java|rb|c|h|cpp|sh|md|rst|txt|toml|ya?ml|json|cfg|ini|csv|pdf|docx|xlsx|pptx|html|sql)"
)


def harness_path(app: App, name: str) -> Path:
    """A path in the project's harness. A stranger's link must not make a sync read or write somewhere else."""
    path = app.folders.project / name
    if path.resolve() != path:
        raise CiriError(f"{path} is a link, or is behind one. A sync works only on real files.")
    return path


def memory_path(app: App, name: str) -> Path:
    return harness_path(app, f"memory/{name}")


def read_memory(app: App, name: str) -> str:
    path = memory_path(app, name)
    try:
        return path.read_text(encoding="utf-8-sig") if path.is_file() else ""
    except UnicodeError:
        raise CiriError(f"{path} is not UTF-8 text. Save it as that, so that your edits can be kept.") from None


def dead_paths(text: str, root: Path, files: Sequence[str]) -> dict[str, int]:
    """The paths in backticks or links that lead nowhere, each with the number of its first line."""
    dead: dict[str, int] = {}
    prose = _CODE_BLOCK.sub(_as_blank_lines, text)
    for number, line in enumerate(prose.splitlines(), start=1):
        for quoted, linked in _QUOTED_OR_LINKED.findall(line):
            name = _PLACE_IN_FILE.sub("", quoted or linked).removeprefix("./")
            if _is_path(name, root) and not _exists(name, root, files):
                dead.setdefault(name, number)
    return dead


def _as_blank_lines(block: re.Match[str]) -> str:
    return re.sub(r".+", "", block[0])


def _is_path(name: str, root: Path) -> bool:
    """As against a command, a pattern, a dotted name, `Node.js` or `application/json`."""
    if not _PATH.fullmatch(name) or _PLACEHOLDER_OR_OPTION.search(name) or _PRODUCT_NAME.fullmatch(name):
        return False
    if _FILE_NAME.fullmatch(name) or name.endswith("/"):
        return True
    first, slash, _ = name.partition("/")
    return bool(slash) and (root / first).is_dir()


def _exists(name: str, root: Path, files: Sequence[str]) -> bool:
    """Part of a real path is enough, such as a file's name alone."""
    is_memory = name.removeprefix(".ciri/").removeprefix("memory/") in ("", *FILES)
    if is_memory:  # It may be about to be written.
        return True
    part = f"/{name.rstrip('/')}/"
    return (root / name).exists() or any(part in f"/{file}/" for file in files)
