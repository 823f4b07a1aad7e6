"""Writes the reference pages to the given folder. The commands are those of the installed plugins."""

import ast
import inspect
import json
import sys
import textwrap
from pathlib import Path

import click
from pydantic import BaseModel

import ciri_core
from ciri_core import hookspecs
from ciri_core.cli import root_command
from ciri_core.config.settings import Settings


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


def members(node, lines):
    """A class's public fields, attributes and methods, each with its docstring or the `#:` comment above it."""
    for member in node.body:
        if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef):
            if member.decorator_list and "property" in ast.unparse(member.decorator_list[0]):
                shown = f"{member.name}: {ast.unparse(member.returns)}"
            else:
                shown = signature(member).replace("(self, ", "(").replace("(self)", "()")
            if not member.name.startswith("_") or member.name == "__init__":
                yield shown, ast.get_docstring(member) or ""
        elif isinstance(member, ast.AnnAssign) and not member.target.id.startswith("_"):
            comment, number = [], member.lineno - 2
            while lines[number].strip().startswith("#:"):
                comment.insert(0, lines[number].strip()[3:])
                number -= 1
            yield ast.unparse(member), " ".join(comment)


def api():
    yield "Everything here is imported from `ciri_core`. `hookimpl` marks a [hook](hooks.md); `MODES` lists the modes.\n"
    for name in ciri_core.__all__:
        value = getattr(ciri_core, name)
        if not (inspect.isclass(value) or inspect.isfunction(value)):
            continue
        source = textwrap.dedent(inspect.getsource(value))
        node = ast.parse(source).body[0]
        yield f"## `{name}`\n"
        if inspect.isfunction(value):
            yield f"```python\n{signature(node)}\n```\n"
        yield from (f"{text}\n" for text in [ast.get_docstring(node)] if text)
        if inspect.isclass(value) and (found := list(members(node, source.splitlines()))):
            made_by_kernel = value is ciri_core.Context
            rows = [(shown, text) for shown, text in found if not (made_by_kernel and "__init__" in shown)]
            yield "".join(f"- `{shown}` {' '.join(text.split())}".rstrip() + "\n" for shown, text in rows)


def main(folder):
    folder.mkdir(exist_ok=True)
    for title, page in {"Commands": commands, "Settings": settings, "Hooks": hooks, "API": api}.items():
        text = "\n".join([f"# {title}\n\n<!-- Written by scripts/reference. -->\n", *page()])
        (folder / f"{title.lower()}.md").write_text(text.rstrip() + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
