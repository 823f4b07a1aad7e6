"""Opens the REPL at the front that suits the terminal, and leaves the terminal as it was."""

import os
from contextlib import suppress
from typing import NoReturn

from ciri_core import App, CiriError, UsageError

from .. import tty
from ..commands import Options
from ..signals import Stopper
from .session import ReplFront, Session

# Shows the cursor, wraps lines, and ends bracketed paste.
_PLAIN_MODES = b"\x1b[?25h\x1b[?7h\x1b[?2004l"


def start(app: App, options: Options) -> NoReturn:
    options.apply(app)
    _ = app.settings  # Wrong ones end ciri here, with exit code 2.
    if options.agent and not (roster := app.roster()).find(options.agent):
        raise UsageError(roster.explain_missing(options.agent))
    redraws = tty.can_redraw(0) and tty.can_redraw(1)
    restore = tty.restorer(0)

    def last_words() -> None:
        restore()
        if redraws:
            os.write(1, _PLAIN_MODES)

    Stopper(last_words).run(_converse(app, options, redraws))


async def _converse(app: App, options: Options, redraws: bool) -> int:
    front: ReplFront
    if redraws:
        from .prompt import PromptFront

        front = PromptFront(app)
    else:
        from .lines import LineFront

        front = LineFront(app)
    session = Session(app, options, front)
    code = await session.run()
    with suppress(CiriError):
        if front.attended and session.thread.id in app.threads.ids():
            front.show(f"To come back to this thread: ciri --thread {session.thread.id}", "dim")
    front.close()
    return code
