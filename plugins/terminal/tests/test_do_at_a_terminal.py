"""`ciri do` in a pseudo-terminal: panels, questions and the first run."""

import fcntl
import json
import subprocess
import termios
import threading

from ciri_core.testing import Terminal, call, wait_until

WRITE = call("write_file", file_path="notes.txt", content="new line\n")


def test_interrupt_on_asks_under_yes_three_levels_down(ciri, three_levels):
    three_levels(WRITE, "Written.", interrupt_on={"write_file": True})
    terminal = ciri.terminal("do", "--yes", "go")
    terminal.expect("Answer >")
    for expected in ("outer > middle > inner (scribe) asks to use write_file", "+new line", "│ │ ╭ Subagent: inner"):
        terminal.expect(expected)
    assert not (ciri.project / "notes.txt").exists()
    terminal.send("y\r")
    assert terminal.wait() == 0
    assert (ciri.project / "notes.txt").read_text() == "new line\n"
    assert "╭" not in terminal.text
    assert "✓ outer completed" in terminal.text
    assert terminal.text.count("All three are done.") == 1


def test_panels_need_no_prompt_toolkit_and_escapes_show_as_text(ciri, model, delegate):
    ciri.plugin(
        "spy",
        "import atexit, sys\n"
        "atexit.register(lambda: print('loaded:', 'rich' in sys.modules, 'prompt_toolkit' in sys.modules))",
    )
    seen = threading.Event()
    model.script(delegate("explore", "look"), "a \x1b]0;title\x07 [/] b")
    model.script(lambda _: seen.wait(60) and "Seen.", when="job look")
    terminal = ciri.terminal("do", "go")
    terminal.expect("╭ Subagent: look")
    seen.set()
    assert terminal.wait() == 0
    assert r"a \x1b]0;title\x07 [/] b" in terminal.text
    assert "loaded: True False" in terminal.text


def test_with_piped_input_and_output_the_terminal_still_answers(ciri, model):
    model.script(WRITE, lambda request: request.last)

    def start(stderr, **_):
        return ciri.start(
            "do",
            "go",
            env={"TERM": "xterm"},
            stdin=subprocess.PIPE,
            stderr=stderr,
            preexec_fn=lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0),
        )

    terminal = Terminal(start, 80, 24)
    terminal.process.stdin.write("y\n")
    terminal.process.stdin.close()
    terminal.expect("Answer >")
    terminal.send("n use the wiki\r")
    assert terminal.wait() == 0
    assert "the user rejected it: use the wiki" in terminal.process.stdout.read()
    assert not (ciri.project / "notes.txt").exists()
    terminal.close()


def test_typing_ahead_answers_nothing_and_ctrl_c_at_a_question_exits_130(ciri, model):
    typed = threading.Event()
    model.script(lambda _: typed.wait(60) and WRITE)
    terminal = ciri.terminal("do", "go")
    wait_until(lambda: model.requests)
    terminal.send("y\r")
    typed.set()
    terminal.expect("Answer >")
    terminal.send("\x03")
    assert terminal.wait() == 130
    assert "ciri resume" in terminal.text
    assert not (ciri.project / "notes.txt").exists()


def test_an_edit_that_does_not_parse_asks_again_and_never_runs_the_original(ciri, model):
    model.script(WRITE, "Done.")
    terminal = ciri.terminal("do", "go")
    terminal.expect("Answer >")
    terminal.send("e\r")
    terminal.expect('"file_path": "notes.txt"')
    terminal.send("oops\r")
    terminal.expect("The edit was not taken")
    terminal.send("e\r")
    terminal.expect("}oops")
    terminal.send("\x7f" * 200 + json.dumps({"file_path": "other.txt", "content": "mine"}) + "\r")
    assert terminal.wait() == 0
    assert (ciri.project / "other.txt").read_text() == "mine"
    assert not (ciri.project / "notes.txt").exists()


def test_a_dumb_terminal_gets_plain_questions_and_no_escapes(ciri, model):
    model.script(WRITE, "Done.")
    terminal = ciri.terminal("do", "go", env={"TERM": "dumb"})
    terminal.expect("Answer >")
    terminal.send("\r")
    terminal.expect("Answer with y, a, p, e, n.")
    terminal.send("p\r")
    assert terminal.wait() == 0
    assert b"\x1b" not in terminal.output
    assert ciri("do", "again, with nobody to ask").code == 0


def test_the_first_run_takes_a_hidden_key_and_keeps_it_private(ciri, model):
    model.script("Hello.")
    terminal = ciri.terminal("do", "hi", env={"CIRI_MODEL": None, "OPENAI_API_KEY": None})
    terminal.expect("1  local")
    terminal.send("openai\r")
    terminal.expect("Paste your OPENAI_API_KEY")
    terminal.send("sk-typed-in-secret")
    terminal.expect("*" * 18)
    terminal.send("\r")
    assert terminal.wait() == 0
    assert model.requests[0].headers["authorization"] == "Bearer sk-typed-in-secret"
    assert b"typed-in" not in terminal.output
    assert (ciri.core / ".env").stat().st_mode & 0o777 == 0o600
