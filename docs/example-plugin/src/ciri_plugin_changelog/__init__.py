"""Keeps CHANGELOG.md, using each of ciri's four main hooks."""

from ciri_core import Action, Context, Route, Subagent, TrainerStep, hookimpl, tool


def changelog(context: Context):
    return context.workspace.root / "CHANGELOG.md"


def writing(context: Context, entry: str):
    return [Action("write", path=changelog(context), preview=f"+- {entry}")]


@tool(effects={"write"}, actions=writing)
async def add_to_changelog(context: Context, entry: str) -> str:
    """Add one line to the project's changelog."""
    path = changelog(context)
    before = path.read_bytes() if path.exists() else b"# Changelog\n\n"
    context.write(path, before + f"- {entry}\n".encode())
    return "Added."


@hookimpl
def ciri_tools():
    return [add_to_changelog]


@hookimpl
def ciri_subagents():
    return Subagent(
        name="chronicler",
        description="Records a change in the changelog.",
        system_prompt="Add one changelog line that says what a user will notice, not how it was done.",
        tools=["read_file", "add_to_changelog"],
    )


@hookimpl
def ciri_route(request: str):
    if request.lower().startswith("changelog:"):
        return Route(handoff="chronicler", reason="it starts with 'changelog:'")
    return None


async def count_entries(context: Context, earlier_results):
    lines = changelog(context).read_text().splitlines() if changelog(context).exists() else []
    return f"Changelog entries: {sum(line.startswith('- ') for line in lines)}"


@hookimpl
def ciri_trainer_steps():
    return TrainerStep("changelog", "audit", count_entries)
