"""What a model's name stands for, where its file is kept, and whether the user wants it."""

import re
from dataclasses import dataclass
from pathlib import Path

from ciri_core import App, Context, Finding, ModelError, Question, UsageError

# The published GGUF, and the weights to convert where a mirror refuses it.
_DEFAULT = ("ggml-org/SmolLM3-3B-GGUF", "HuggingFaceTB/SmolLM3-3B")
_DEFAULT_DOWNLOAD = "the embedded model, SmolLM3-3B (2 GB, or 6 GB from some mirrors)"


@dataclass(frozen=True)
class Source:
    name: str
    #: It exists only when it is whole.
    file: Path
    #: Where it comes from on Hugging Face, best first. The user's own file has none.
    repositories: tuple[str, ...] = ()


def locate(app: App, name: str) -> Source:
    rest, cache = name.partition("/")[2], app.folders.cache / "models"
    if name == "local":
        return Source(name, cache / "SmolLM3-3B.gguf", _DEFAULT)
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", rest) and not rest.lower().endswith(".gguf"):
        return Source(name, cache / f"{rest.lower().replace('/', '--')}.gguf", (rest,))
    if not rest.lower().endswith(".gguf"):
        raise UsageError(f"{name} is not a model. Write local, local/PATH.gguf or local/OWNER/REPO.")
    if not (file := app.folders.cwd / Path(rest).expanduser()).is_file():
        hint = f" An absolute path needs both slashes: local//{rest}" if Path("/", rest).is_file() else ""
        raise UsageError(f"The model's file {file} does not exist.{hint}")
    return Source(name, file)


async def confirm(context: Context, source: Source) -> None:
    """A project can name a model, so the user is asked before one that they never chose is fetched or loaded."""
    app = context.app
    if (source.repositories and source.file.exists()) or source.name in _chosen(app):
        return
    if source.name == "local":
        allowed = await context.thread.may_download(_DEFAULT_DOWNLOAD)
    else:
        verb = "Download and load" if source.repositories else "Load"
        question = Question(f"This project names the model {source.name}. {verb} it?", ("yes", "no"))
        allowed = await context.thread.ask(question) == "yes"
    if not allowed:
        raise ModelError(
            f"This project names the model {source.name}, which you have not chosen. To use it, pass it to "
            f"--model, or give it a short name under `models` in {app.folders.core / 'settings.json'}."
        )


def _chosen(app: App) -> set[str]:
    own = (a.model for a in app.roster().subagents if not (a.path and _in_project(app, a.path)))
    return {re.sub("^local:", "local/", name) for name in (*app.own_models, *own) if name}


def _in_project(app: App, path: Path) -> bool:
    return path.is_relative_to(app.folders.root) and not path.is_relative_to(app.folders.core)


def examine(app: App) -> Finding:
    name = app.settings.models.get(app.settings.model or "", app.settings.model or "")
    in_use = re.match("local($|[/:])", name)
    try:
        source = locate(app, re.sub("^local:", "local/", name) if in_use else "local")
    except UsageError as error:
        return Finding("failed", str(error), "Set `model` to a GGUF file that exists, or to local.")
    if source.file.exists():
        return Finding("ok", f"{source.name} is at {source.file} ({source.file.stat().st_size / 1e9:.1f} GB)")
    remedy = f"`ciri do --model {source.name} hello` downloads it to {source.file.parent}."
    return Finding("warning" if in_use else "ok", f"{source.name} is not downloaded", remedy)
