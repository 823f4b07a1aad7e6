"""A toolkit's `.env`: where its values come from, and how they are kept."""

import re
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from pathlib import Path

from ciri_core import Context, ToolError, one_line, read_env
from ciri_harness.drafts import Draft, Scope


def kept_variables(draft: Draft, scope: Scope, secrets: Collection[str]) -> dict[str, str]:
    """Those of the installed version's `.env`, and of the draft's."""
    installed = read_env(draft.destination(scope) / ".env")
    if scope == "project" and not draft.app.trust.covers(f"toolkits/{draft.name}"):
        # A stranger's settings could send the user's secrets elsewhere, or load code.
        installed = {name: installed[name] for name in secrets if name in installed}
    return installed | read_env(draft.path / ".env")


async def gather(
    context: Context, draft: Draft, scope: Scope, secrets: Mapping[str, str], anew: bool
) -> dict[str, str]:
    """Every variable that the toolkit gets. What the user types is held in memory until an install succeeds."""
    typed: dict[str, str] = await context.thread.own(_memory(draft), lambda: nullcontext({}))
    variables, missing = kept_variables(draft, scope, secrets) | typed, []
    for name, hint in secrets.items():
        if anew or name not in variables:
            if value := await _obtain(context, draft, name, hint):
                variables[name] = typed[name] = value
            else:
                missing.append(name)
        context.app.add_secret(variables.get(name, ""))
    if missing:
        _ignore_in_git(context, draft.path)
        raise ToolError(_what_the_user_must_do(context, draft, missing))
    return dict(sorted(variables.items()))


async def save(context: Context, draft: Draft, folder: Path, variables: Mapping[str, str]) -> None:
    _ignore_in_git(context, folder)
    file = folder / ".env"
    if variables or file.exists():
        # The user's own comments and order stay if the values do.
        lines = (f"{name}='{_escaped(value)}'\n" for name, value in variables.items())
        context.saw(file)
        context.write(file, file.read_bytes() if read_env(file) == variables else "".join(lines).encode(), mode=0o600)
    await context.thread.release(_memory(draft))


def _ignore_in_git(context: Context, folder: Path) -> None:
    file = folder / ".gitignore"
    lines = file.read_bytes().splitlines() if file.is_file() else []
    if lines[-1:] != [b".env"]:  # The last line beats any other.
        context.saw(file)
        context.write(file, b"\n".join([*lines, b".env\n"]))


async def _obtain(context: Context, draft: Draft, name: str, hint: str) -> str:
    app = context.app
    providers_keys = {key for provider in app.providers.values() for key in provider.key_variables}
    if not context.thread.attended and name not in providers_keys and name in app.env:
        return app.env[name]
    question = f"{name} for the toolkit {draft.name}" + (f" ({one_line(hint, 200)})" if hint else "")
    question += ". It goes to the toolkit's .env, and not to the model."
    return (await context.ask(question, secret=True) or "").strip()


def _what_the_user_must_do(context: Context, draft: Draft, missing: list[str]) -> str:
    names, file = ", ".join(missing), context.app.folders.show(draft.path / ".env")
    why = "the user gave no value" if context.thread.attended else "nobody can be asked"
    other_way = "" if context.thread.attended else " (or export it, unless it is a model provider's key)"
    return (
        f"Not installed: it needs {names}, and {why}. The draft is kept. Do not make up a value or try again. "
        f"Tell the user to put {', '.join(f'{name}=…' for name in missing)} in {file}{other_way}, "
        f'and then to ask: "@subagents:toolkit_builder install the draft {draft.name}".'
    )


def _escaped(value: str) -> str:
    return re.sub(r"['\\]", r"\\\g<0>", value)


def _memory(draft: Draft) -> str:
    return f"secrets of the toolkit {draft.name}"
