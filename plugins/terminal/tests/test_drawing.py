"""Markdown, panels and reports, without a terminal."""

import random

import pytest

from ciri_core import Progressed, Replied, Retrying, TaskChanged, TextStreamed, ToolEnded, ToolStarted, Usage
from ciri_terminal import reports
from ciri_terminal.asking import Ask, Option
from ciri_terminal.screen.blocks import BlockStream
from ciri_terminal.screen.board import Board
from ciri_terminal.screen.markdown import render

HOSTILE = "[/] [bold]\x1b[2J\x1b]0;x\x07\r\u202e 漢字\t" + "long" * 30


def blocks_of(text, step):
    stream = BlockStream()
    return [b for at in range(0, len(text), step) for b in stream.feed(text[at : at + step])] + stream.finish()


def plain(lines):
    return "\n".join(line.plain for line in lines)


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("", "w{}x\n"),
        ("", "- w{}x\n"),
        ("```python\n", "w{}x = 1\n"),
        ("|a|b|\n|-|-|\n", "|w{}x|b|\n"),
        ("", "> w{}x\n"),
    ],
)
def test_a_long_block_is_cut_into_bounded_ones_that_lose_nothing(head, row):
    blocks = blocks_of(head + "".join(map(row.format, range(2000))), 37)
    assert len(blocks) > 1
    assert all(len(block.text) < 6100 and block.text.startswith(head) for block in blocks)
    words = [word for block in blocks for word in plain(render(block.text, 60)).split() if word.startswith("w")]
    assert words == [f"w{n}x" for n in range(2000)]


def test_blocks_do_not_depend_on_how_the_text_arrives_and_keep_fences_whole():
    text = "# Title\r\n\r\n````md\n```\n\ninner\n```\n````\n\n1. one\n\n   more of one\n\nend"
    assert blocks_of(text, 1) == blocks_of(text, 1000)
    assert [block.text.split()[0] for block in blocks_of(text, 1)] == ["#", "````md", "1.", "end"]


@pytest.mark.parametrize(
    "text", ["<div>x</div>", "a <!-- b --> c", "[a]: https://b.example", "&#x202e;", "[/] [red]x", "in __init__.py"]
)
def test_markup_shows_as_written(text):
    assert plain(render(text, 80)) == text


def test_a_narrow_screen_loses_no_part_of_a_link_table_or_code():
    for text in ("[a](http://QQQQQQQQQQQQQQQQQQQQQQQQQ)", f"|a|\n|-|\n|{'Q' * 25}|", f"```\n{'Q' * 25}\n```"):
        assert plain(render(text, 20)).count("Q") == 25


@pytest.mark.parametrize("seed", range(25))
def test_any_tree_fits_any_screen_and_shows_no_escapes(seed):
    dice, board, tasks = random.Random(seed), Board(str, answers=True), ["main"]
    board.listen(TaskChanged("main", None, "main", "", False, "running", "", 0, Usage()))
    board.listen(ToolStarted("main", "c", "write_todos", {"todos": [{"content": HOSTILE, "status": "pending"}] * 20}))
    for number in range(dice.choice([1, 3, 8, 60])):
        task, status = f"t{number}", dice.choice(["running", "running", "queued"])
        board.listen(TaskChanged(task, dice.choice(tasks[-4:]), HOSTILE, HOSTILE, False, status, "", 0, Usage()))
        tasks += [task] if status == "running" else []
        who = dice.choice(tasks)
        board.listen(ToolStarted(who, task, "execute", {"command": HOSTILE, HOSTILE: [HOSTILE]}))
        board.listen(ToolEnded(who, task, "execute", HOSTILE, True))
        board.listen(
            dice.choice([TextStreamed(who, HOSTILE), Retrying(who, HOSTILE, 1), Progressed(who, HOSTILE, 1, 3)])
        )
    for width, height in [(1, 1), (12, 5), (40, 10), (120, 50)]:
        picture = board.picture(width, height, dice.choice(tasks))
        assert min(height - 1, 2) <= len(picture) <= height
        assert all(line.cell_len <= width and line.plain.isprintable() for line in picture + board.take_kept(width))


def test_a_reply_that_was_not_streamed_shows_and_a_withdrawn_one_does_not():
    board = Board(str, answers=True)
    for event in (TextStreamed("main", "Half a"), Retrying("main", "cut", 1), Replied("main", "Whole.", 0, Usage(), 0)):
        board.listen(event)
    assert plain(board.take_kept(80)) == "! cut (retrying in 1.0s; the reply starts again)\n\nWhole."


@pytest.mark.parametrize(
    ("typed", "picked"),
    [(" Yes ", (0, "")), ("no, too risky", (1, "too risky")), ("yes but wait", None), ("", None), ("now", None)],
)
def test_only_a_whole_key_approves(typed, picked):
    assert Ask("", options=[Option(("y", "yes"), ""), Option(("n", "no"), "", takes_words=True)]).pick(typed) == picked


def test_figures_round_up_into_the_next_unit():
    assert [reports.seconds(n) for n in (0.04, 9.97, 59.7, 3599.9)] == ["0.0s", "10s", "1m 00s", "1h 00m"]
    assert [reports.tokens(n) for n in (999, 1250, 999_999)] == ["999 tokens", "1.2k tokens", "1.0M tokens"]
    assert [reports.cost(n) for n in (None, 0, 0.0123, 3)] == ["cost unknown", "$0.00", "$0.0123", "$3.00"]
