"""`ciri sync`: studies a project and keeps its harness current."""

from typing import Any

import click

from ciri_core import Context, SlashCommand, Subagent, Thread, TrainerStep, hookimpl

_NAME = "trainer_agent"
_HELP = """Study the project, write its memory, and build the specialists that it lacks.

FOCUS says what to pay most attention to."""


async def _run(context: Context) -> str:
    from .cycle import sync

    return await sync(context)


@hookimpl
def ciri_subagents() -> Subagent:
    return Subagent(
        name=_NAME,
        description="Runs /sync: studies the whole project and updates its memory. Only when the user asks for that.",
        system_prompt="",
        tools=[],
        handoff=False,
        run=_run,
        source="built-in",
    )


@hookimpl(tryfirst=True)
def ciri_trainer_steps() -> list[TrainerStep]:
    from .analyze import analyze
    from .audit import audit
    from .build import build
    from .plan import plan
    from .verify import verify

    return [
        TrainerStep("audit", "audit", audit),
        TrainerStep("analyze", "analyze", analyze),
        TrainerStep("plan", "plan", plan),
        TrainerStep("build", "build", build),
        TrainerStep("verify", "verify", verify),
    ]


def _do(context: click.Context) -> click.Command:
    """The front end's own command, since plugins cannot import each other."""
    root = context.find_root().command
    if not (isinstance(root, click.Group) and "do" in root.commands):
        raise click.UsageError("`ciri sync` needs the terminal plugin.")
    return root.commands["do"]


class _WithOptionsOfDo(click.Command):
    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        borrowed = [option for option in _do(ctx).params if option.name not in ("prompt", "agent", "schema", "park")]
        help_option = super().get_params(ctx)[len(self.params) :]
        return [*self.params, *borrowed, *help_option]


@click.command(cls=_WithOptionsOfDo, help=_HELP)
@click.argument("focus", nargs=-1, metavar="[FOCUS]")
@click.option("--dry-run", is_flag=True, help="Stop after the plan, and write nothing.")
@click.pass_context
def sync(context: click.Context, /, focus: tuple[str, ...], dry_run: bool, **options: Any) -> None:
    command = "/sync --dry-run" if dry_run else "/sync"
    context.invoke(_do(context), prompt=" ".join([command, *focus]), agent=_NAME, **options)


async def _slash_sync(thread: Thread, rest: str) -> None:
    await thread.run(f"/sync {rest}".strip(), agent=_NAME)


@hookimpl
def ciri_commands() -> list[click.Command | SlashCommand]:
    return [sync, SlashCommand("sync", "Study the project, write its memory, and build specialists", _slash_sync)]
