"""`@files:`, `@folders:` and `@skills:` in a request."""

import heapq
import os
import unicodedata
from collections import Counter
from functools import partial
from pathlib import Path

from ciri_core import App, Attachment, Mention, Thread, UsageError, one_line

from .library import library_of, listing
from .listings import complete_path, list_files
from .skills import list_skills

_MOST_LISTED = 300
_AS_TYPED = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


def mentions(app: App) -> list[Mention]:
    return [
        Mention("files", _attach_file, partial(complete_path, app, files=True)),
        Mention("folders", _attach_folder, partial(complete_path, app, files=False)),
        Mention("skills", _attach_skill, partial(_complete_skill, app)),
    ]


def _path(thread: Thread, value: str) -> Path:
    return _meant(thread.workspace.cwd / os.path.expanduser(value))  # noqa: PTH111 (it leaves `~$lock.docx` alone)


def _meant(path: Path) -> Path:
    """A name that was typed may differ from the file's in letter case, or in characters that look the same."""
    if os.path.lexists(path):
        return path
    folder = _meant(path.parent)
    if os.path.lexists(folder / path.name) or not folder.is_dir():
        return folder / path.name
    alike = sorted(each for each in folder.iterdir() if _as_typed(each.name) == _as_typed(path.name))
    if len(alike) > 1:
        raise UsageError(f"it may mean {' or '.join(ascii(each.name) for each in alike)}")
    return alike[0] if alike else folder / path.name


def _as_typed(name: str) -> str:
    return (
        unicodedata.normalize("NFKC", os.fsencode(name).decode(errors="backslashreplace"))
        .translate(_AS_TYPED)
        .casefold()
    )


async def _attach_file(thread: Thread, value: str) -> Attachment:
    if (path := _path(thread, value)).is_dir():
        return await _attach_folder(thread, value)
    if not path.exists():
        raise UsageError("there is no such file")
    content = await thread.read(path)
    return Attachment(value, content.text, content.images)


async def _attach_folder(thread: Thread, value: str) -> Attachment:
    if not (folder := _path(thread, value)).is_dir():
        raise UsageError("it is a file; attach it with @files:" if folder.exists() else "there is no such folder")
    files, whole = await list_files(thread.app, folder)
    heading = f"The folder's files, without those that git ignores ({'' if whole else 'over '}{len(files):,}):"
    return Attachment(value, "\n".join([heading, *_overview(files)]))


def _overview(files: list[str]) -> list[str]:
    """Every file, or as many levels as fit, with deeper folders counted."""
    if len(files) <= _MOST_LISTED:
        return files
    shown = _cut(files, 1)
    for depth in range(2, 6):
        if len(deeper := _cut(files, depth)) > _MOST_LISTED:
            break
        shown = deeper
    names = sorted(heapq.nsmallest(_MOST_LISTED, shown, key=lambda name: (not name.endswith("/"), name)))
    lines = [f"{name} ({shown[name]:,} files)" if name.endswith("/") else name for name in names]
    return lines + [f"… and {len(shown) - len(names):,} more"] * (len(shown) > len(names))


def _cut(files: list[str], depth: int) -> Counter[str]:
    return Counter(
        file.removesuffix(file.split("/", depth)[-1]) if file.count("/") >= depth else file for file in files
    )


async def _attach_skill(thread: Thread, value: str) -> Attachment:
    library = library_of(thread)
    if skill := library.find(value):
        return Attachment(f"skill {skill.name}", library.briefing(skill))
    if near := library.search(value):
        raise UsageError(listing("there is no such skill. These match:", near[:3]))
    raise UsageError("there is no such skill. See `ciri skills list`")


def _complete_skill(app: App, typed: str) -> list[tuple[str, str]]:
    skills = [skill for skill in list_skills(app)[0] if typed.lower() in skill.name.lower()]
    skills.sort(key=lambda skill: (not skill.name.lower().startswith(typed.lower()), skill.name))
    return [(skill.name, one_line(skill.description, 80)) for skill in skills]
