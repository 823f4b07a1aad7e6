"""Runs every plugin's steps, phase by phase. A step that finished before an interruption is not run again."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ciri_core import Action, CiriError, Context, ToolError, TrainerStep

from .record import focus_of, memory_folder


async def sync(context: Context) -> str:
    cycle = _Cycle(context)
    await cycle.run("audit")
    if cycle.results["audit"]["due"]:
        await cycle.run("analyze")
        await cycle.run("plan")
    if focus_of(context).dry_run:
        return cycle.report("This was a dry run, so nothing was written.")
    if cycle.results["audit"]["due"]:
        try:
            await context.once("approved and built", cycle.build_if_approved)
        except _NotApproved as refusal:
            return cycle.report(f"The plan was not approved, so nothing was written.\n{refusal}")
        await cycle.run("build")
    await cycle.run("verify")
    return cycle.report()


class _NotApproved(Exception):
    pass


class _Cycle:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._steps: list[TrainerStep] = context.app.plugins.collect("ciri_trainer_steps", app=context.app)
        self._shown: dict[str, dict[str, str]] = {}
        self.results: dict[str, Any] = {}

    async def run(self, phase: str) -> None:
        for number, step in enumerate(self._steps):
            if step.phase != phase:
                continue
            key, shown = f"{phase}:{step.name}:{number}", self._shown.setdefault(phase, {})
            try:
                result = await self._context.once(key, partial(step.run, self._context, dict(self.results)))
            except CiriError as error:
                shown[key] = str(error)
                self._context.keep_partial(self.report())
                raise type(error)(f"the step {step.name} did not pass") from None
            self.results.setdefault(step.name, result)
            shown[key] = result.get("summary", "") if isinstance(result, Mapping) else result

    async def build_if_approved(self) -> None:
        """Asks until the phase is over, since a resumed sync has only its own run's permissions."""
        plan, folder = self.results["plan"], memory_folder(self._context.app)
        files = [Action("write", path=folder / name, implied=True) for name in plan["memory"]]
        try:
            await self._context.permit(Action("write", preview=f"{self._phase('plan')}\n\n{plan['diff']}"), *files)
        except ToolError as refusal:
            raise _NotApproved(str(refusal).removesuffix(" Do not try to get around this.")) from None
        await self.run("build")

    def report(self, closing: str = "") -> str:
        return "\n\n".join(filter(None, [*map(self._phase, self._shown), closing]))

    def _phase(self, phase: str) -> str:
        texts = [text for text in self._shown[phase].values() if text and isinstance(text, str)]
        return "\n".join([f"## {phase.upper()}", *texts]) if texts else ""
