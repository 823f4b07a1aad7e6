"""What users write: subagent files, skills, memory and drafts."""

from collections.abc import Iterator

from ciri_core import App, Problem, Subagent, hookimpl


@hookimpl
def ciri_subagents(app: App) -> Iterator[Subagent | Problem]:
    for source, harness in (("core", app.folders.core), ("project", app.folders.project)):
        for path in sorted((harness / "subagents").glob("*")):
            if path.suffix.lower() in (".yaml", ".yml", ".json"):
                from .native import read_subagent

                yield read_subagent(path, source)
