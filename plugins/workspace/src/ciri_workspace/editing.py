"""`write_file` and `edit_file`. Both keep a file's byte-order mark and line ends."""

import re
from collections.abc import Callable
from pathlib import Path

from ciri_core import Action, Context, ToolError, tool

from .common import counted, existing_file, shown

_BOM = "\ufeff"
_LARGEST_EDIT = 50_000_000
# Comparing two texts can take the square of their length.
_MOST_LINES_COMPARED = 5000


def _writes(context: Context, file_path: str, content: str) -> list[Action]:
    return [_change(context, file_path, lambda before: _styled_like(before, content))]


@tool(effects={"write"}, actions=_writes, file_argument="file_path")
async def write_file(context: Context, file_path: str, content: str) -> str:
    """Create a file, with its folders, or replace it whole."""
    if file_path.endswith("/"):
        raise ToolError(f"{file_path} names a folder. Write a file in it, which makes the folder too.")
    path = context.path(file_path).resolve()
    existed, before = path.exists(), _text_of(path)
    context.write(path, _encode(_styled_like(before, content)))
    return (
        f"{'Replaced' if existed else 'Created'} {shown(context, path)} ({counted(len(content.splitlines()), 'line')})."
    )


def _edits(context: Context, file_path: str, old_string: str, new_string: str, replace_all: bool) -> list[Action]:
    return [
        _change(context, file_path, lambda before: _replaced(before, old_string, new_string, replace_all)[0]),
        Action("read", path=context.path(file_path), implied=True),
    ]


@tool(effects={"write"}, actions=_edits, file_argument="file_path")
async def edit_file(
    context: Context, file_path: str, old_string: str, new_string: str, replace_all: bool = False
) -> str:
    """Replace exact text in a file. old_string must occur once, unless replace_all. Leave out line numbers."""
    path = existing_file(context, file_path)
    before = _text_of(path)
    after, count = _replaced(before, old_string, new_string, replace_all)
    context.write(path, _encode(after), edited=True)
    return f"Edited {shown(context, path)} ({counted(count, 'replacement')})."


def _replaced(text: str, old: str, new: str, everywhere: bool) -> tuple[str, int]:
    """The new text and the number of replacements. A newline in `old` matches either kind of line end."""
    if not old:
        raise ToolError("old_string is empty. To create a file, use write_file.")
    if old == new:
        raise ToolError("old_string and new_string are the same.")
    pattern = re.compile(r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old))))
    new = re.sub(r"\r?\n", "\r\n", new) if _has_crlf(text) else new
    after, count = pattern.subn(lambda _: new, text)
    if not count:
        spaced = "".join(old.split()) in "".join(text.split())
        hint = "It differs only in white space" if spaced else "Read the file again"
        raise ToolError(f"old_string is not in the file. {hint}: copy the text exactly.")
    if count > 1 and not everywhere:
        raise ToolError(f"old_string occurs {count} times. Add the lines around the one you mean, or set replace_all.")
    return after, count


def _styled_like(before: str, content: str) -> str:
    content = re.sub(r"\r?\n", "\r\n", content) if _has_crlf(before) else content
    return _BOM + content.removeprefix(_BOM) if before.startswith(_BOM) else content


def _has_crlf(text: str) -> bool:
    return text.count("\r\n") * 2 > text.count("\n")


def _text_of(path: Path) -> str:
    """A file's text, from which `_encode` gives the same bytes back, whether or not they are UTF-8."""
    if not path.is_file():
        return ""
    if path.stat().st_size > _LARGEST_EDIT:
        raise ToolError(f"The file is over {_LARGEST_EDIT // 1_000_000} MB. Change it with a command.")
    return path.read_bytes().decode(errors="surrogateescape")


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _change(context: Context, file_path: str, change: Callable[[str], str]) -> Action:
    path = context.path(file_path)

    def preview() -> str:
        try:
            before = _text_of(path)
            return _diff(shown(context, path.resolve()), before, change(before))
        except (ToolError, OSError) as error:
            # Only the user sees this. The model may learn what the file holds once the call is permitted.
            return f"As the file is now, this will fail: {error}"

    return Action("write", path=path, preview=preview)


def _diff(name: str, before: str, after: str) -> str:
    import difflib

    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    if len(set(old) ^ set(new)) > _MOST_LINES_COMPARED:
        hunks = [f"@@ -1,{len(old)} +1,{len(new)} @@", *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    else:
        hunks = list(difflib.unified_diff(old, new))[2:]
    return "\n".join([f"--- {name}", f"+++ {name}", *(line.rstrip("\r\n") for line in hunks)])
