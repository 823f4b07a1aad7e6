"""Servers that lack a parser, have a strict template, or cut what does not fit."""

import json
import random
import signal
from dataclasses import replace

import pytest

from ciri_core import ContextFull, Image, Message, ModelError, Tool, ToolCall
from ciri_core.testing import HttpError, RawStream, Say, wait_until

from .hosts import Turn

HELLO = Message("user", "Hello")
MISTRAL = "hosted_vllm/mistral"
CALL = '{"name": "look", "arguments": {"at": "a"}}'


def in_pieces(text, size):
    pieces = [text[start : start + size] for start in range(0, len(text), size)]
    chunks = [{"choices": [{"delta": {"content": piece}}]} for piece in pieces]
    return RawStream([*chunks, {"choices": [{"delta": {}, "finish_reason": "stop"}]}])


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>\nHmm.\n</think>\n\nFix the typo", "Fix the typo"),
        (f"\n<think>{CALL}</think><think></think>42", "42"),
        ("<thinking>Hmm</thinking> <b>Hi</b>", "<b>Hi</b>"),
        ("<|channel|>analysis<|message|>Hmm<|end|><|start|>assistant<|channel|>final<|message|>Fix it", "Fix it"),
        ("[THINK]Hmm[/THINK][1]", "[1]"),
        ("<think>It never ends", ""),
        ("<th", "<th"),
        ("  Indented", "  Indented"),
        ("Models write <think>Hmm</think> first.", None),
        ("The tag </think> ends it, as `</think>` does.", None),
        ("```\nHmm\n</think>\n```", None),
        ('{"tag": "a</think>b"}', None),
    ],
)
def test_thoughts_reach_neither_the_answer_nor_the_stream(ask, model, text, answer):
    with ask.thread():
        for size in (1, 3, 1000):
            model.interject(in_pieces(text, size))
            assert ask().message.text == "".join(ask.pieces) == (text if answer is None else answer)


def test_a_template_that_opens_the_thought_is_found_out_by_its_first_reply(ask, model):
    model.interject(*[in_pieces("The user greets me.\n</think>\n\nHi", 3)] * 2, "No thought at all")
    with ask.thread():
        assert ask().message.text == "Hi"
        assert ask().message.text == "".join(ask.pieces) == "Hi"
        assert ask().message.text == "No thought at all"


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"<think>Hmm</think>I will look.\n<tool_call>{CALL}",
        f"I will look. <tool_call>{CALL}</tool_call>",
        f"[TOOL_CALLS] [{CALL}]",
        '[TOOL_CALLS]look[ARGS]{"at": "a"}',
        '<function=look>{"at": "a"}</function>',
        "<tool_call>\n<function=look>\n<parameter=at>\na\n</parameter>\n</function>\n</tool_call>",
        '<|python_tag|>{"type": "function", "name": "look", "parameters": {"at": "a"}}',
        CALL,
        f"I will look:\n\n{CALL}",
        f"```json\n{CALL}\n```",
        f"I will look:\n```json\n{CALL}\n```",
        f"I will look: <tool_call>{CALL}</tool_call>",
        f"我来看看。<tool_call>{CALL}</tool_call>",
        f"functools[{CALL}]",
        '{"tool_calls": [{"id": "1", "function": {"name": "look", "arguments": "{\\"at\\": \\"a\\"}"}}]}',
    ],
)
def test_a_call_written_as_text_is_a_call(ask, model, text):
    model.script(text)
    said = ask().message
    assert [(call.name, json.loads(call.arguments)) for call in said.calls] == [("look", {"at": "a"})]
    assert said.text in ("", "I will look.", "I will look:", "我来看看。")


def test_a_listed_model_that_shows_a_calls_json_as_code_makes_no_call(ask, hosts):
    hosts.scripts[""] = [Turn(text := f"A call looks like this:\n```json\n{CALL}\n```")]
    assert ask("anthropic/claude-sonnet-5-5").message.text == text


@pytest.mark.parametrize("name", ["anthropic/qwen", "openai/responses/qwen"])
def test_the_same_holds_for_a_server_in_another_format(ask, hosts, name):
    hosts.scripts[""] = [Turn(f"<think>Hmm</think><tool_call>{CALL}</tool_call>"), Turn("<think>Hmm</think>Seen")]
    said = replace(said := ask(name).message, calls=(replace(said.calls[0], id="1"),))
    assert ask(name, [HELLO, said, Message("tool", "a", call_id="1")]).message.text == "".join(ask.pieces) == "Seen"


def test_parameters_in_tags_take_their_schemas_types(ask, model):
    properties = {"text": {"type": "string"}, "count": {"type": "integer"}}
    one = "<function=put><parameter=text>\n12\n\n</parameter><parameter=count>3</parameter></function>"
    model.script(f"<tool_call>{one}</tool_call>\n" * 2)
    said = ask(tools=(Tool("put", "Puts.", {"type": "object", "properties": properties}, None, ()),)).message
    assert [json.loads(call.arguments) for call in said.calls] == [{"text": "12\n", "count": 3}] * 2


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "look", "arguments": {"at": </tool_call>',
        f"<tool_call>{CALL}</tool_call>\nI have looked, and all is well.",
        "<tool_call>look<arg_key>at</arg_key><arg_value>a</arg_value></tool_call>",
        'I will look.\n<function_calls>\n<invoke name="look">',
        '{"name": "look", "arguments": {"at": "a"',
        f"{CALL}\nI have looked, and all is well.",
        '[look(at="a")]',
        'I will look.\n```tool_code\nlook(at="a")\n```',
        "I will look.\n<look>\n<at>a</at>\n</look>",
    ],
)
def test_a_written_call_that_cannot_be_read_is_no_answer(ask, model, text):
    model.script(text)
    with pytest.raises(ModelError, match="wrote a tool call") as caught:
        ask()
    assert caught.value.transient and not caught.value.outage


@pytest.mark.parametrize(
    "text",
    [
        f"Qwen writes calls like this:\n```\n<tool_call>{CALL}</tool_call>\n```",
        f"It wrote `<tool_call>{CALL}</tool_call>`",
        f"The log has <tool_call>{CALL}</tool_call> in it.",
        "<tool_call> is the tag by which a model would call look.",
        '{"name": "Ada", "arguments": {"at": "a"}}',
        '{"name": "look", "description": "Looks.", "parameters": {}}',
        f'{{\n"example":\n{CALL}\n}}',
        '{"name": "look"}',
        'Put this in package.json:\n```json\n{"name": "look", "version": "1"}\n```',
        "Write:\n```xml\n<look>\n<at>a</at>\n</look>\n```",
    ],
)
def test_an_answer_that_only_quotes_a_call_is_left_alone(ask, model, text):
    model.script(text)
    said = ask().message
    assert (said.text, said.calls) == (text, ())


def test_the_command_runs_a_written_call_and_keeps_json_that_was_asked_for(ciri, model):
    listing = '{"name": "ls", "arguments": {}}'
    ciri.write("schema.json", {"type": "object", "required": ["name"]})
    model.script(f"<tool_call>{listing}</tool_call>", f"<think>That will do.</think>\n{listing}")
    assert ciri("do", "Name a call", "--schema", "schema.json").json == json.loads(listing)
    assert "schema.json" in model.requests[1].last


def test_a_template_that_demands_turns_takes_ctrl_c_and_then_continue(ciri, hosts):
    hosts.scripts[""] = lambda seen: (
        Turn(" and ".join(seen.asked)) if "Second" in seen.asked[0] else Turn(ending="silent")
    )
    process = ciri.start("do", "First", "--model", MISTRAL)
    wait_until(lambda: hosts.requests)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    run = ciri("do", "Second", "--continue", "--model", MISTRAL)
    assert run.code == 0 and "First" in run.stdout and "Second" in run.stdout
    assert len(hosts.refusals()) == 1


def test_such_a_template_takes_foreign_ids_images_and_the_user_after_results(ask, hosts):
    hosts.scripts[""] = lambda seen: Turn("Hi")
    said = Message("assistant", calls=(ToolCall("toolu_01", "look", "{}"),))
    history = [HELLO, said, Message("tool", "a", (Image("image/png", "ZG90"),), call_id="toolu_01"), HELLO]
    with ask.thread():
        assert [ask(MISTRAL, history).message.text for _ in range(2)] == ["Hi", "Hi"]
    assert len(hosts.refusals()) == 2
    assert "ZG90" in str(hosts.requests[-1].body) and "Hello" in hosts.requests[-1].asked[-1]


def test_a_template_without_a_system_role_gets_the_prompt_from_the_user(ask, model):
    model.script(lambda request: HttpError(400, "System role not supported") if request.system else request.first)
    assert ask().message.text == "Be brief.\n\nHello"


def prose(words):
    return " ".join(random.Random(0).choices(["quarter", "invoice", "ledger", "was", "paid,", "late."], k=words))


@pytest.mark.parametrize(("words", "counted"), [(4500, 4096), (4500, 2050), (9000, 3711)])
def test_a_count_far_below_what_was_sent_is_a_full_context(ask, model, words, counted):
    model.script(Say("It is fine.", tokens=(counted, 5)))
    with pytest.raises(ContextFull) as caught:
        ask(messages=[Message("user", prose(words))])
    assert caught.value.context_tokens == counted == ask.usages[-1].input_tokens


@pytest.mark.parametrize(
    ("text", "counted"),
    [(prose(2500), 100), (prose(2500), 1000), (prose(3000), 4096), ("=" * 200_000, 4096), ("a " * 9000, None)],
    ids=["made up", "made up too", "true by chance", "repetitive", "a quarter of the length"],
)
def test_other_low_counts_raise_no_alarm(ask, model, text, counted):
    model.script(Say("It is fine.", tokens=counted and (counted, 5)))
    assert ask(messages=[Message("user", text)]).message.text and not ask.warnings


def test_a_count_below_any_window_is_a_warning_if_the_request_was_large(ask, model):
    model.script(Say("It is fine.", tokens=(100, 5)))
    assert ask(messages=[Message("user", prose(20_000))]).message.text
    assert "far fewer tokens" in ask.warnings[0]
