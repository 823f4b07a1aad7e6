"""Changes as a unified diff, which `git apply` takes."""

import difflib
import re
import stat

from .versions import Version

# Comparing two texts can take the square of their length.
_MOST_LINES_COMPARED = 5000


def diff(name: str, before: Version | None, after: Version | None) -> str:
    if not (before and after):
        return f"{name} changed, but was not kept\n"
    if before.matches(after):
        return ""
    if before.is_link != after.is_link and None not in (before.content, after.content):
        return diff(name, before, Version(None)) + diff(name, Version(None), after)
    a, b = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    head = f"diff --git {a} {b}\n"
    if before.content is None or after.content is None:
        head += f"new file mode {_mode(after)}\n" if before.content is None else f"deleted file mode {_mode(before)}\n"
    elif before.mode and after.mode and _mode(before) != _mode(after):
        head += f"old mode {_mode(before)}\nnew mode {_mode(after)}\n"
    old, new = before.content or b"", after.content or b""
    if old == new:
        return head
    if b"\0" in old + new:
        return f"{head}Binary files {a} and {b} differ\n"
    source = "/dev/null" if before.content is None else a
    target = "/dev/null" if after.content is None else b
    lines = (line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in _hunks(old, new))
    return f"{head}--- {source}\n+++ {target}\n{''.join(lines)}"


def _quoted(name: str) -> str:
    escaped = re.sub(r'[\0-\x1f"\\]', lambda found: f"\\{ord(found[0]):03o}", name)
    return name if escaped == name else f'"{escaped}"'


def _hunks(before: bytes, after: bytes) -> list[str]:
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text.decode(errors="surrogateescape")) for text in (before, after))
    if len(set(old) ^ set(new)) <= _MOST_LINES_COMPARED:
        return list(difflib.unified_diff(old, new))[2:]
    place = f"@@ -{min(len(old), 1)},{len(old)} +{min(len(new), 1)},{len(new)} @@\n"
    return [place, *(f"-{line}" for line in old), *(f"+{line}" for line in new)]


def _mode(version: Version) -> str:
    return "120000" if version.is_link else "100755" if (version.mode or 0) & stat.S_IXUSR else "100644"
