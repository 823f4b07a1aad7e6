"""Makes docs/screenshot.png: the real `ciri` in a pseudo-terminal, three levels deep, with a question pending.

The model's replies are scripted; the tools, panels and question are the program's own. It needs Pillow and
the DejaVu fonts. Run `.venv/bin/python scripts/screenshot.py`.
"""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import pyte
from PIL import Image, ImageDraw, ImageFont

from ciri_core.testing import Ciri, Say, ScriptedModel, call

PICTURE = Path(__file__).parent.parent / "docs/screenshot.png"
FONT_SIZE, CELL_WIDTH, CELL_HEIGHT, MARGIN = 25, 15, 30, 30
BACKGROUND, FAINT = "#16181d", "#7f858f"
COLOURS = {
    "default": "#d7dae0",
    "red": "#ef7079",
    "green": "#98c379",
    "brown": "#e5c07b",
    "blue": "#61afef",
    "magenta": "#c678dd",
    "cyan": "#56b6c2",
}
# pyte has no "faint", so it is kept as "blink", which ciri never uses.
pyte.graphics.TEXT[2] = "+blink"

LOGIN = """\
def log_in(response, user):
    session = start_session(user)
    response.set_cookie("session", session.id)
    return response
"""
FOREVER = Say("…", delay=600)


def stage(ciri: Ciri, model: ScriptedModel) -> None:
    ciri.write("src/login.py", LOGIN)
    ciri.write("src/session.py", "COOKIE_AGE = 3600\n")
    ciri.write("tests/test_login.py", "def test_sets_the_cookie(): ...\n")
    ciri.env["HOME"] = str(ciri.project.parent)
    ciri.env["CIRI_MODEL"] = "openai/gpt-4.1"  # For its price and context size; the scripted server answers.

    def delegate(agent: str, name: str):
        return call("task", subagent_type=agent, name=name, description=f"Job: {name}.")

    def say(*calls, text: str = "") -> Say:
        return Say(text, calls, tokens=(5200, 140), delay=0.6)

    todos = [
        {"content": "Find where the session cookie is set", "status": "completed"},
        {"content": "Fix it, and cover it with a test", "status": "in_progress"},
    ]
    model.script(
        say(delegate("explore", "find-cookie")),
        say(
            call("write_todos", todos=todos),
            delegate("coordinator", "fix-login"),
            delegate("explore", "audit-tests"),
            text="`log_in` sets the cookie with **no lifetime**, so it dies with the browser.",
        ),
    )
    search = call("grep", pattern="cookie", path="src/")
    model.script(say(search), say(text="src/login.py:3"), when="Job: find-cookie")
    model.script(
        say(call("read_file", file_path="src/session.py"), delegate("coordinator", "set-lifetime")),
        when="Job: fix-login",
    )
    model.script(say(delegate("explore", "find-callers"), delegate("general", "edit-login")), when="Job: set-lifetime")
    model.script(say(text="Only log_in."), when="Job: find-callers")
    edit = call("edit_file", file_path="src/login.py", old_string="session.id)", new_string="session.id, max_age=3600)")
    model.script(say(call("read_file", file_path="src/login.py")), say(search), say(edit), when="Job: edit-login")
    model.script(
        say(call("glob", pattern="tests/**/*.py")),
        say(call("read_file", file_path="tests/test_login.py")),
        FOREVER,
        when="Job: audit-tests",
    )


def draw(screen: pyte.Screen, path: Path) -> None:
    rows = max(y for y, line in enumerate(screen.display) if line.strip()) + 1
    size = (screen.columns * CELL_WIDTH + 2 * MARGIN, rows * CELL_HEIGHT + 2 * MARGIN)
    image = Image.new("RGB", size, BACKGROUND)
    pen = ImageDraw.Draw(image)
    plain, bold, braille = (
        ImageFont.truetype(f"DejaVu{name}.ttf", FONT_SIZE) for name in ("SansMono", "SansMono-Bold", "Sans")
    )
    for y in range(rows):
        for x in range(screen.columns):
            cell, left, top = screen.buffer[y][x], MARGIN + x * CELL_WIDTH, MARGIN + y * CELL_HEIGHT
            colour = COLOURS.get(cell.fg.removeprefix("bright"), COLOURS["default"])
            if cell.reverse or (x, y) == (screen.cursor.x, screen.cursor.y):
                pen.rectangle((left, top, left + CELL_WIDTH, top + CELL_HEIGHT), colour)
                colour = BACKGROUND
            font = braille if "⠀" <= cell.data <= "⣿" else bold if cell.bold else plain
            pen.text((left, top), cell.data, FAINT if cell.blink else colour, font)
    image.quantize(128).save(path, optimize=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model, closing(Ciri(Path(folder), model)) as ciri:
        stage(ciri, model)
        terminal = ciri.terminal(columns=96, rows=48)
        terminal.expect("You >")
        terminal.send("Users are logged out when they close the browser. Find out why, and fix it.\r")
        terminal.expect("Answer >")
        terminal.send("y")
        time.sleep(1)
        draw(terminal.screen, PICTURE)


if __name__ == "__main__":
    main()
