"""What the model is shown and allowed, with the real kernel and tools, and a script in the model's place."""

import asyncio
import json
import re
from functools import partial
from types import SimpleNamespace

import pytest

from ciri_core import App, Attachment, Model, Provider, TextStreamed, Thread, Usage, hookimpl
from ciri_local_model import digest, moves
from ciri_local_model.model import CONTEXT_TOKENS, reply
from ciri_local_model.server import Completion


class ScriptedServer:
    def __init__(self):
        self.lines, self.calls, self.streamed = [], [], ""

    async def complete(self, opening, chat, grammar, on_text, on_reading, most_tokens):
        verbs = re.findall(r'(?m)^move\d+: "(\w+):"', grammar)
        self.calls.append(SimpleNamespace(opening=opening, last=chat[-1]["content"], chat=chat, grammar=grammar))
        self.calls[-1].verbs = verbs
        for letter in (line := self.lines.pop(0)):
            on_text(letter)
        return Completion(line, False, Usage(700, 5))

    @hookimpl
    def ciri_providers(self):
        return Provider("script", lambda _, name: Model(name, partial(reply, self), CONTEXT_TOKENS, small=True))

    @hookimpl
    def ciri_event(self, event):
        if isinstance(event, TextStreamed) and event.task == "main":
            self.streamed += event.text

    def run(self, request, *lines, thread=None, mode=None, **options):
        async def work():
            app = App(plugins={"script": self})
            app.configure(model="script/small", mode=mode)
            async with Thread(app, thread) as opened:
                return await (opened.compact() if request is None else opened.run(request, **options))

        self.lines, self.calls = list(lines), []
        result = asyncio.run(work())
        assert not self.lines, result
        return result


@pytest.fixture
def small(ciri, monkeypatch):
    monkeypatch.chdir(ciri.project)
    for name in ("HOME", "CIRI_HOME"):
        monkeypatch.setenv(name, ciri.env[name])
    ciri.write("shop/cart.py", "MAX_ITEMS = 12\n\ndef add_item(item):\n    raise CartFull\n")
    return ScriptedServer()


def test_a_question_is_handed_over_searched_read_and_answered(small):
    question = "What does add_item raise?"
    lines = ("task: explore", "grep: add item", "read: shop/cart.py:3", "answer: CartFull", "answer: It is CartFull.")
    result = small.run(question, *lines)
    asked, handed, searched, read, told = small.calls

    assert result.text == small.streamed == "It is CartFull."
    assert (asked.verbs, handed.verbs, told.verbs) == (["task"], ["grep", "ls"], ["answer"])
    assert handed.last == question and handed.opening == asked.opening
    assert searched.last.startswith("shop/cart.py:3: def add_item") and '" shop/cart.py:3"' in searched.grammar
    assert "raise CartFull" in read.last and '" shop/cart.py:3"' not in read.grammar
    assert told.last == "CartFull"


@pytest.mark.parametrize("spelling", ["max_items", "MAX-ITEMS", "maxItems", "max items"])
def test_a_phrase_is_sought_however_it_is_spelt(spelling):
    assert re.fullmatch(moves.search().calls("Max items")[0][1]["pattern"], spelling)


def test_a_function_must_be_read_before_it_is_described_but_not_to_be_located(small):
    small.run("What does add_item do?", "grep: add_item", "read: shop/cart.py:3", "answer: Fails.", agent="explore")
    assert small.calls[1].verbs == ["read"]
    small.run("Where is add_item?", "grep: add_item", "answer: In shop/cart.py.", agent="explore")
    assert "answer" in small.calls[1].verbs


def test_a_block_ends_where_its_indentation_does():
    page = "1\t# Adds.\n2\tdef add(\n3\t    a,\n4\t):\n5\t\n6\t    return a\n7\tdef other():"
    assert digest.page(digest.block(page, 2), "") == "# Adds.\ndef add(\n a,\n):\n return a"


def test_a_repeated_move_leaves_only_the_answer(small):
    small.run("Where is it?", "grep: nothing", "grep: nothing", "answer: Nowhere.", agent="explore")
    assert [call.verbs for call in small.calls[1:]] == [["grep", "ls", "answer"], ["answer"]]


def test_only_paths_that_exist_can_be_read(small):
    small.run("Compare shop/cart.py with shop/gone.py.", "ls: .", "ls: shop", "answer: No.", agent="explore")
    assert '(" shop/cart.py")' in small.calls[0].grammar
    assert '" shop"' in small.calls[1].grammar


def test_a_flood_of_hits_is_cut_to_the_best_and_not_summarised(ciri, small):
    for word in ("default", "basket", "weight"):
        ciri.write(f"{word}.txt", "".join(f"{word} {number} {'x' * 60}\n" for number in range(500)))
    ciri.write("a.py", "basket_weight = 7\n" + "default_basket_weight_note = ''\n" * 300)
    small.run("What is basket_weight?", "grep: default basket weight", "answer: 7", agent="explore")
    assert "a.py:1: basket_weight = 7" in small.calls[1].last and len(small.calls[1].last) < 1000


def test_a_long_page_keeps_the_lines_that_bear_on_the_question():
    lines = [f"{number}\tsetting_{number} = None" for number in range(1, 400)]
    lines[250:252] = ["251\tdef retry_delay():", "252\t    return 9"]
    shown = digest.page("\n".join(lines), "How long is the delay between retries?")
    assert "def retry_delay():\n return 9" in shown and "…" in shown and len(shown) < 1200


def test_tools_that_change_things_need_a_mode(ciri, small):
    small.run("Make a note.", "answer: No.", agent="general")
    assert small.calls[0].verbs == ["grep", "ls", "answer"]

    write = f"write_file: {json.dumps({'file_path': 'note.txt', 'content': 'hi'})}"
    small.run("Make a note.", write, "answer: Done.", mode="workspace")
    assert {"task", "write_file", "edit_file", "execute"} < set(small.calls[0].verbs)
    assert (ciri.project / "note.txt").read_text() == "hi"


def test_a_users_subagent_is_offered_and_gets_its_prompt_and_schema(ciri, small):
    ciri.subagent("poet", system_prompt="Speak in rhyme.", output_schema={"required": ["verse"]})
    small.run("A verse, please.", "task: poet", 'answer: {"verse": "Hi"}', "answer: Hi")
    assert "poet: The poet subagent." in small.calls[0].last
    assert "Speak in rhyme." in small.calls[1].last and '"required": ["verse"]' in small.calls[1].grammar


def test_a_subagent_without_tools_has_a_plain_chat(ciri, small):
    ciri.subagent("poet", system_prompt="Speak in rhyme.", tools=[])
    assert small.run("Go.", "answer: a dancer", agent="poet").text == "answer: a dancer"
    assert small.calls[0].chat == [{"role": "system", "content": "Speak in rhyme."}, {"role": "user", "content": "Go."}]


def test_attachments_and_the_last_exchange_go_with_a_job(small):
    steps = ("task: explore", "grep: max items", "answer: 12", "answer: 12 items")
    first = small.run("How many items fit?", *steps, attachments=[Attachment("note", "in a cart")])
    assert "in a cart" in small.calls[1].last

    small.run("Where is that set?", *steps, thread=first.thread)
    assert [turn["content"] for turn in small.calls[0].chat if turn["role"] == "assistant"] == ["answer: 12 items"]
    assert all(text in small.calls[1].last for text in ("How many items fit?", "12 items", "Where is that set?"))


def test_a_summary_is_free_text_whatever_the_requests_schema(small):
    first = small.run("A number?", "answer: 3", schema={"type": "integer"})
    assert '"type": "integer"' in small.calls[0].grammar
    small.run(None, "They asked for a number.", thread=first.thread)
    assert not small.calls[0].grammar and not small.calls[0].opening

    small.run("Another?", "answer: 4", thread=first.thread)
    assert "They asked for a number." in small.calls[0].last
