"""`ciri plugins`."""

import json
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import Any

import click

from ciri_core import App, CiriError, UsageError

from .. import reports
from ..completing import plugin_names

_BUNDLE = "ciri-agent"


@click.group(invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON array.")
@click.pass_context
def plugins(context: click.Context, as_json: bool) -> None:
    """List, install and write plugins."""
    if not context.invoked_subcommand:
        context.forward(list_plugins)


@plugins.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON array.")
@click.pass_obj
def list_plugins(app: App, as_json: bool) -> None:
    """List every plugin as loaded, disabled or failed."""
    found = app.plugins.installed
    rows = [[reports.line(text) for text in (p.name, p.status, f"{p.package} {p.version}", p.error)] for p in found]
    click.echo(json.dumps([asdict(plugin) for plugin in found]) if as_json else reports.table(rows))


@plugins.command()
@click.argument("packages", metavar="PACKAGE...", nargs=-1, required=True, type=click.Path())
@click.option("-e", "--editable", is_flag=True, help="Use a folder in place, so that edits take effect.")
@click.option("-U", "--upgrade", is_flag=True, help="Take the newest version.")
@click.pass_obj
def install(app: App, packages: tuple[str, ...], editable: bool, upgrade: bool) -> None:
    """Install packages into ciri's own environment: by name, URL or path."""
    arguments = ["--upgrade"] if upgrade else []
    for package in packages:
        # A folder of the same name must not send a bare name to the index, nor the other way round.
        if not Path(package).exists():
            arguments.append(package)
        else:
            arguments += [*(["--editable"] if editable else []), str(Path(package).resolve())]
    _run_installer(app, "install", arguments)

    before = [asdict(plugin) for plugin in app.plugins.installed]
    changed = [plugin for plugin in _plugins_now() if plugin not in before]
    for plugin in changed:
        click.echo(reports.line(f"The plugin {plugin['name']} is {plugin['status']}. {plugin['error']}", 1000))
    if not changed:
        click.echo("Installed. The list of plugins is as it was.")
    if any(plugin["status"] == "failed" for plugin in changed):
        raise SystemExit(1)


@plugins.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=plugin_names)
@click.option("-y", "--yes", is_flag=True, hidden=True, expose_value=False)  # pip's habit; nothing is asked.
@click.pass_obj
def uninstall(app: App, names: tuple[str, ...]) -> None:
    """Remove plugins, by their own names or their packages'."""
    packages = []
    for name in names:
        named = (p for p in app.plugins.installed if _normal(name) in (_normal(p.name), _normal(p.package)))
        if not (plugin := next(named, None)):
            raise UsageError(f"There is no plugin {name!r}. See `ciri plugins list`.")
        if plugin.package == _BUNDLE:
            raise UsageError(
                f"{name} is part of ciri. To turn it off, list it under plugins.disabled in core settings."
            )
        packages.append(plugin.package)
    _run_installer(app, "uninstall", packages)
    click.echo(f"Removed {reports.listed(packages)}.")


@plugins.command()
@click.argument("name")
@click.pass_obj
def new(app: App, name: str) -> None:
    """Write a working, tested plugin package to ./ciri-plugin-NAME/."""
    name = _normal(name).removeprefix("ciri-plugin-")
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name) or len(name) > 40:
        raise UsageError("A plugin's name has up to 40 letters, digits and hyphens, and starts with a letter.")
    if (folder := Path(f"ciri-plugin-{name}")).exists():
        raise UsageError(f"{folder} already exists.")
    if any(plugin.name == name for plugin in app.plugins.installed):
        raise UsageError(f"There is already a plugin named {name}.")

    identifier = name.replace("-", "_")
    values = {"name": name, "identifier": identifier, "module": f"ciri_plugin_{identifier}"}
    files = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        "plugin.py": f"src/{values['module']}/__init__.py",
        "prompt.md": f"src/{values['module']}/prompt.md",
        "test_plugin.py": f"tests/test_{identifier}.py",
    }
    for template, path in files.items():
        text = (Path(__file__).with_name("scaffold") / f"{template}.in").read_text(encoding="utf-8")
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(Template(text).substitute(values), encoding="utf-8")
    click.echo(
        f"Wrote {folder}/, with the tool {identifier}_count_words and the subagent {name}-editor.\n\n"
        f"  ciri plugins install -e ./{folder}{'' if find_spec('pytest') else ' pytest'}\n"
        f"  {shlex.quote(sys.executable)} -m pytest {folder}"
    )


def _run_installer(app: App, verb: str, arguments: Sequence[str]) -> None:
    """With pip where the environment has it, so that its configuration holds. uv's environments have none."""
    if find_spec("pip"):
        command = [sys.executable, "-m", "pip", verb, *(["--yes"] if verb == "uninstall" else [])]
    else:
        from uv import find_uv_bin

        command = [find_uv_bin(), "pip", verb, "--python", sys.executable]
    # Away from the project, whose files could otherwise choose the index or stand in for pip.
    if subprocess.run([*command, *arguments], cwd="/", env=app.command_env(), stdout=sys.stderr).returncode:
        raise CiriError(f"The installer could not {verb} that; its own message is above.")


def _plugins_now() -> list[dict[str, Any]]:
    """As a new process finds them."""
    listing = [sys.executable, "-P", "-m", "ciri_launcher", "plugins", "list", "--json"]
    run = subprocess.run(listing, capture_output=True, text=True)
    if run.returncode:
        raise CiriError(f"It was installed, but ciri no longer starts: {run.stderr.strip()}")
    return list(json.loads(run.stdout))


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
