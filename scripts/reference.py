"""Writes the reference pages to the given folder. The commands are those of the installed plugins."""

import ast
import inspect
import json
import sys
import textwrap
from itertools import takewhile
from pathlib import Path

import click
from pydantic import BaseModel

import ciri_core
from ciri_core import hookspecs, testing
from ciri_core.agents.catalog import Grant
from ciri_core.agents.jobs import Job
from ciri_core.cli import root_command
from ciri_core.config.folders import Folders
from ciri_core.config.settings import Settings
from ciri_core.config.trust import Trust
from ciri_core.journal.ledger import RequestRecord
from ciri_core.journal.threads import ThreadRecord, Threads
from ciri_core.permissions.rules import PathSet
from ciri_core.plugins import PluginInfo, Plugins
from ciri_core.values.events import TaskSummary
from ciri_core.values.subagents import Roster

GIVEN = (
    Folders,
    Grant,
    Job,
    PathSet,
    PluginInfo,
    Plugins,
    RequestRecord,
    Roster,
    TaskSummary,
    ThreadRecord,
    Threads,
    Trust,
)


def commands(command=None, parent=None):
    command = command or root_command(ciri_core.App())
    context = click.Context(command, parent, command.name, terminal_width=100, max_content_width=100)
    yield f"## `{context.command_path}`\n\n```\n{command.get_help(context)}\n```\n"
    for _, subcommand in sorted(getattr(command, "commands", {}).items()):
        yield from commands(subcommand, context)


def settings(section=Settings, prefix=""):
    if not prefix:
        yield "| Key | Default | Meaning |\n|---|---|---|"
    for name, field in section.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from settings(type(field.default), f"{prefix}{name}.")
            continue
        arguments = getattr(field.annotation, "__args__", ())
        choices = ", ".join(f"`{choice}`" for choice in arguments if isinstance(choice, str))
        default = "required" if field.is_required() else f"`{json.dumps(field.default)}`"
        yield f"| `{prefix}{name}` | {default} | {field.description}{f' One of {choices}.' if choices else ''} |"
        if arguments and inspect.isclass(arguments[-1]) and issubclass(arguments[-1], BaseModel):
            yield from settings(arguments[-1], f"{prefix}{name}.NAME.")


def signature(node):
    returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    return f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}def {node.name}({ast.unparse(node.args)}){returns}"


def hooks():
    yield f"{inspect.getdoc(hookspecs)}\n"
    for node in ast.parse(inspect.getsource(hookspecs)).body:
        if isinstance(node, ast.FunctionDef):
            yield f"## `{node.name}`\n\n```python\n{signature(node)}\n```\n\n{ast.get_docstring(node)}\n"


def members(node, lines, constructed):
    """A class's public fields, attributes and methods, each with its docstring or the `#:` comment above it."""
    for member in node.body:
        if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef):
            if member.decorator_list and "property" in ast.unparse(member.decorator_list[0]):
                shown = f"{member.name}: {ast.unparse(member.returns)}"
            else:
                shown = signature(member).replace("(self, ", "(").replace("(self)", "()")
            if not member.name.startswith("_") or (member.name == "__init__" and constructed):
                yield shown, ast.get_docstring(member) or ""
            if member.name == "__init__":
                yield from attributes(member, lines)
        elif isinstance(member, ast.AnnAssign) and not member.target.id.startswith("_"):
            yield ast.unparse(member), comment_above(member, lines)


def attributes(constructor, lines):
    for node in ast.walk(constructor):
        is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if is_set and ast.unparse(node.value) == "self" and not node.attr.startswith("_"):
            yield node.attr, comment_above(node, lines)


def comment_above(node, lines):
    above = (line.strip() for line in reversed(lines[: node.lineno - 1]))
    return " ".join(reversed([line[3:] for line in takewhile(lambda line: line.startswith("#:"), above)]))


def api():
    yield "These are imported from `ciri_core`. `hookimpl` marks a [hook](hooks.md); `MODES` lists the modes.\n"
    yield from described(getattr(ciri_core, name) for name in ciri_core.__all__)
    yield "# Values that ciri gives you\n\nThese are reached through the names above, and are not imported or built.\n"
    yield from described(GIVEN)
    yield "# The test kit\n\nThese are imported from `ciri_core.testing`.\n"
    yield from described(getattr(testing, name) for name in testing.__all__)


def described(values):
    for value in values:
        if not (inspect.isclass(value) or inspect.isfunction(value)):
            continue
        source = textwrap.dedent(inspect.getsource(value))
        node = ast.parse(source).body[0]
        yield f"## `{value.__name__}`\n"
        if inspect.isfunction(value):
            yield f"```python\n{signature(node)}\n```\n"
        yield from (f"{text}\n" for text in [ast.get_docstring(node)] if text)
        constructed = value not in (ciri_core.Context, *GIVEN)
        if inspect.isclass(value) and (rows := list(members(node, source.splitlines(), constructed))):
            yield "".join(f"- `{shown}` {' '.join(text.split())}".rstrip() + "\n" for shown, text in rows)


def main(folder):
    folder.mkdir(exist_ok=True)
    for title, page in {"Commands": commands, "Settings": settings, "Hooks": hooks, "API": api}.items():
        text = "\n".join([f"# {title}\n\n<!-- Written by scripts/reference. -->\n", *page()])
        (folder / f"{title.lower()}.md").write_text(text.rstrip() + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
