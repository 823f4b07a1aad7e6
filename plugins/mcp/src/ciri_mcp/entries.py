"""A toolkit that is named in `settings.json` or `.mcp.json`."""

import json
import re
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ciri_core import App, UsageError

from .definitions import Command, Endpoint, Timeouts, Toolkit
from .variables import expand, hide_secrets

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh")

# People write ports and switches without quotes.
_Text = Annotated[
    str,
    BeforeValidator(lambda value: json.dumps(value) if isinstance(value, int | float) else value),
    Field(pattern=r"^[^\x00]*$"),
]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True, allow_inf_nan=False)

    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    command: _Text = ""
    args: list[_Text] = []
    env: dict[str, _Text] = {}
    cwd: _Text = ""
    url: _Text = ""
    headers: dict[str, _Text] = {}
    startup_timeout_seconds: float = Field(default=Timeouts.startup, gt=0)
    timeout_seconds: float = Field(default=Timeouts.call, gt=0)
    disabled: bool = False
    description: str = ""


def read_entry(app: App, toolkit: Toolkit, key: str, written: Any) -> Toolkit:
    """The toolkit with its server, or with what is wrong with it."""
    try:
        entry = _parse(written)
        if entry.disabled:
            return replace(toolkit, state="disabled")
        server = _endpoint(app, entry) if entry.url else _command(app, toolkit, entry)
    except UsageError as error:
        return replace(toolkit, state="broken", problem=f"{_place(toolkit.path, key)}: {error}")
    for unknown in entry.model_extra or ():
        app.warn(f"{_place(toolkit.path, key)}: the toolkit {toolkit.name} has the unknown key {unknown!r}")
    return replace(toolkit, server=server, timeouts=Timeouts(entry.startup_timeout_seconds, entry.timeout_seconds))


def _parse(written: Any) -> _Entry:
    if not isinstance(written, Mapping):
        raise UsageError('it must be an object with a "command" or a "url"')
    try:
        entry = _Entry.model_validate({key: value for key, value in written.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    if bool(entry.command) == bool(entry.url) and not entry.disabled:
        raise UsageError(f'it needs either a "command" or a "url", and has: {", ".join(written) or "nothing"}')
    return entry


def _endpoint(app: App, entry: _Entry) -> Endpoint:
    url = expand(app, entry.url)
    if not re.match(r"https?://[^/\s]", url, re.IGNORECASE):
        raise UsageError("url: it must start with http:// or https://")
    headers = {name: expand(app, value, secret=True).strip() for name, value in entry.headers.items()}
    hide_secrets(app, {**headers, "url": url})
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise UsageError(f"headers.{name}: it must be one line of ASCII")
    return Endpoint(url, headers, entry.type == "sse" if entry.type else url.rstrip("/").endswith("/sse"))


def _command(app: App, toolkit: Toolkit, entry: _Entry) -> Command:
    def filled(text: str) -> str:
        return expand(app, re.sub(r"^~(?=/|$)", lambda _: str(Path.home()), text))

    # `npx`, `uvx` and `python -m` all take code or settings from the current folder, which may be a stranger's.
    cwd = app.folders.root if toolkit.source == "project" else app.folders.core / "toolkit-data" / toolkit.name
    if entry.cwd and not (cwd := cwd / filled(entry.cwd)).is_dir():
        raise UsageError(f"cwd: {cwd} is not a folder")
    env = {name: filled(value) for name, value in entry.env.items()}
    hide_secrets(app, env)
    words = [filled(word) for word in (entry.command, *entry.args)]
    program = cwd / words[0] if "/" in words[0] else words[0]
    if not shutil.which(program, path=env.get("PATH")):
        remedy = 'put its arguments in "args"' if " " in words[0] else "install it, or give its full path"
        raise UsageError(f"command: there is no program {str(program)!r}; {remedy}")
    scripts = (cwd / word for word in words if word.endswith(_SCRIPTS) and len(word) < 250)
    return Command(words, env, cwd, [script.stat().st_mtime_ns for script in scripts if script.is_file()])


def _place(file: Path, key: str) -> str:
    """`FILE:LINE` of a toolkit's key."""
    text = file.read_text(encoding="utf-8", errors="replace")
    section = re.search(r'"(toolkits|mcpServers)"\s*:', text)
    found = re.compile(rf"{re.escape(json.dumps(key, ensure_ascii=False))}\s*:").search(
        text, section.end() if section else 0
    )
    line = text.count("\n", 0, found.start() if found else 0) + 1
    return f"{file}:{line}"
