"""Progress as plain lines, for logs and terminals that cannot redraw."""

from collections.abc import Callable

from ciri_core import Event, Notice, Progressed, Retrying, TaskChanged, ToolEnded, ToolStarted, printable

from . import reports


class ProgressLines:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._tenths: dict[str, int] = {}

    def __call__(self, event: Event) -> None:
        who = "" if event.task == reports.MAIN else f"[{event.task}] "
        match event:
            case Notice():
                self._say(f"ciri: warning: {printable(event.text)}")
            case Retrying():
                self._say(f"{who}retrying in {reports.seconds(event.seconds)}: {reports.line(event.reason)}")
            case TaskChanged() if who and event.status != "queued":
                name = reports.title(event.name, event.agent)
                if event.status == "running":
                    self._say(f"{who}{name} started" + ("" if event.parent == reports.MAIN else f" by {event.parent}"))
                else:
                    reason = f": {reports.line(event.reason)}" if event.reason else ""
                    self._say(f"{who}{name} {event.status}{reason} · {reports.spent(event.seconds, event.usage)}")
            case ToolStarted() if event.tool != "task":
                self._say(who + reports.call(event.tool, event.arguments))
            case ToolEnded(failed=True):
                self._say(f"{who}{reports.line(event.tool)} failed: {reports.line(event.text)}")
            case Progressed():
                tenth = int(10 * event.done / event.total) if event.total else 0
                if self._tenths.get(event.label) != tenth:
                    self._tenths[event.label] = tenth
                    self._say(who + reports.line(event.label) + (f" {tenth * 10}%" if event.total else ""))
