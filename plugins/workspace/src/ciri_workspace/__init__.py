"""The tools that read, search and change files, and run commands."""

from ciri_core import Tool, hookimpl


@hookimpl
def ciri_tools() -> list[Tool]:
    from .commands import execute
    from .editing import edit_file, write_file
    from .planning import follow_up_with_human, write_todos
    from .reading import read_file
    from .searching import glob, grep, ls

    return [ls, read_file, glob, grep, write_file, edit_file, execute, write_todos, follow_up_with_human]
