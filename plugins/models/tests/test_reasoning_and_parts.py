"""A reply's parts go back as they came, and a thread outlives whatever makes them stale."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from ciri_core import Message, Tool, ToolCall
from ciri_core.testing import HttpError, RawStream

from .hosts import Turn, anthropic, gemini

CLAUDE, GEMINI, CODEX = "anthropic/claude-sonnet-5-5", "gemini/gemini-3.8-flash", "openai/gpt-5.3-codex"
pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier", "ignore:Accessing the .* on the instance")
HELLO = Message("user", "Hello")
LOOKS = [("look", {"at": "a"}), ("look", {"at": "b"})]
own_formats = pytest.mark.parametrize("name", [CLAUDE, GEMINI, CODEX])


def answered(reply):
    return [reply, *(Message("tool", "seen", call_id=call.id) for call in reply.calls)]


@pytest.mark.parametrize("name", [CLAUDE, CODEX])
def test_notes_are_shown_between_calls_and_are_no_part_of_the_answer(ask, hosts, name):
    hosts.scripts[""] = [Turn("", LOOKS, note="I will look twice."), Turn("Done", note="Nearly there.")]
    said = ask(name).message
    assert said.text == "".join(ask.pieces) == "I will look twice."
    assert ask(name, [HELLO, *answered(said)]).message.text == "".join(ask.pieces) == "Done"


def test_an_older_claudes_reasoning_is_not_shown_but_goes_back(ask, hosts):
    hosts.scripts[""] = [Turn("", LOOKS), Turn("Done")]
    said = ask("anthropic/claude-sonnet-4-6").message
    assert not said.text and not ask.pieces
    ask("anthropic/claude-sonnet-4-6", [HELLO, *answered(said)])
    kinds = [block["type"] for block in hosts.requests[1].body["messages"][1]["content"]]
    assert kinds == ["thinking", "tool_use", "thinking", "tool_use"]


def test_a_changed_prompt_costs_claude_its_old_thoughts_and_no_request(ciri, hosts):
    hosts.scripts[""] = [Turn("", [("ls", {})] * 2), Turn("One"), Turn("Two"), Turn("Three")]
    assert ciri("do", "Hello", "--model", CLAUDE).stdout == "One\n"
    assert ciri("do", "Again", "--continue", "--model", CLAUDE).stdout == "Two\n"
    ciri.write("AGENTS.md", "Speak softly.")
    assert ciri("do", "Again", "--continue", "--model", CLAUDE).stdout == "Three\n"
    assert [(len(request.signatures), request.dropped) for request in hosts.requests] == [
        (0, 0),
        (2, 0),
        (3, 0),
        (0, 4),
    ]


@pytest.mark.parametrize("name", ["bedrock/us.anthropic.claude-sonnet-5-5", "litellm/anthropic/claude-sonnet-5-5"])
def test_through_litellm_stale_thoughts_are_refused_once(ask, hosts, name):
    hosts.scripts[""] = lambda request: Turn("Hi")
    history = [HELLO, ask(name).message, HELLO]
    history += [ask(name, history, system="Changed.").message, HELLO]
    assert set(hosts.refusals()) == {anthropic.BOUND}
    ask(name, history, system="Changed.")
    assert len(hosts.requests[-1].signatures) == 1


def test_through_openrouter_stale_thoughts_are_refused_once_also_across_runs(ciri, model):
    def claude(request):
        signatures = [block["signature"] for m in request.messages for block in m.get("reasoning_details", ())]
        if any(signature != str(len(request.system)) for signature in signatures):
            return HttpError(400, anthropic.BOUND)
        thought = {"type": "reasoning.text", "text": "Hmm", "signature": str(len(request.system))}
        delta = {"content": f"{len(signatures)} kept", "reasoning_details": [thought]}
        return RawStream([{"choices": [{"delta": delta, "finish_reason": "stop"}]}])

    model.script(claude)
    ciri.env |= {"CIRI_MODEL": "openrouter/anthropic/claude-sonnet-5.5", "OPENROUTER_API_BASE": model.url}
    ciri("do", "Hello")
    ciri.write("AGENTS.md", "Speak softly.")
    assert [ciri("do", "--continue", "Again").stdout for _ in range(2)] == ["0 kept\n", "1 kept\n"]
    assert len(model.requests) == 4


def test_a_gateway_that_knows_no_betas_is_spoken_to_without(ask, hosts):
    hosts.canned.append(
        (400, {"error": {"message": "thinking.adaptive.block_binding: Extra inputs are not permitted"}})
    )
    hosts.scripts[""] = lambda request: Turn("Hi")
    with ask.thread():
        history = [HELLO, ask(CLAUDE).message, HELLO]
        assert ask(CLAUDE, history, system="Changed.").message.text == "Hi"
    assert hosts.refusals() == [anthropic.BOUND]
    assert not any("anthropic-beta" in request.headers for request in hosts.requests[1:])


@own_formats
def test_a_reply_that_the_kernel_had_to_change_goes_on_without_its_reasoning(ask, hosts, name):
    hosts.scripts[""] = [Turn("", LOOKS), Turn("Done")]
    said = ask(name).message
    redacted = replace(said, calls=tuple(replace(call, arguments='{"at": "[secret]"}') for call in said.calls))
    assert ask(name, [HELLO, *answered(redacted)]).message.text == "Done"
    assert len(hosts.refusals()) == 1 and "[secret]" in str(hosts.requests[-1].body)


@own_formats
def test_another_models_turns_are_taken_whatever_their_ids(ask, hosts, name):
    hosts.scripts[""] = lambda request: Turn("Done")
    calls = (ToolCall("functions.look:0", "look", "{}"), ToolCall("x" * 200, "look", "{}", {"lab/m": {"seal": "s"}}))
    foreign = Message("assistant", " ", calls=calls, extra={"lab/m": {"reasoning": "private"}})
    ask(name, [HELLO, HELLO, Message("assistant"), HELLO, *answered(foreign), HELLO])
    sent = str(hosts.requests[0].body)
    assert "private" not in sent and "seal" not in sent and (gemini.PLACEHOLDER in sent) == (name == GEMINI)


def test_a_server_that_demands_reasoning_takes_another_models_calls(ask, model):
    refusal = HttpError(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
    model.script(lambda request: "Done" if request.messages[2].get("reasoning_content") else refusal)
    foreign = Message("assistant", calls=(ToolCall("1", "look", "{}"),))
    assert ask(messages=[HELLO, *answered(foreign)], effort="high").message.text == "Done"
    assert model.requests[-1].body["reasoning_effort"] == "high"


def test_a_thread_goes_round_the_providers_and_each_gets_its_own_reasoning_back(ciri, hosts):
    hosts.scripts[""] = lambda seen: Turn("Done") if seen.replies % 2 else Turn("Looking.", [("ls", {})] * 2)
    for number, name in enumerate([CLAUDE, GEMINI, CODEX] * 2):
        assert ciri("do", "Look", "--model", name, *["--continue"] * bool(number)).stdout == "Done\n"
    assert [len(request.signatures) for request in hosts.requests[::2]] == [0, 0, 0, 3, 2, 3]


@own_formats
def test_a_thread_that_was_stored_through_litellm_goes_on(ciri, hosts, name):
    """The files were written by the last release that spoke to these providers through litellm."""
    dump = Path(__file__).with_name("stored").joinpath(f"{name.partition('/')[0]}.sql").read_text()
    with closing(sqlite3.connect(ciri.core / "journal.db")) as journal:
        journal.executescript(dump.replace("{project}", str(ciri.project)))
    hosts.scripts[""] = [None, None, Turn("Still milk.")]
    assert ciri("do", "Sure?", "--continue", "--model", name).stdout == "Still milk.\n"
    # This server did not issue their signatures. It refuses them, as a provider would under another account.
    (refusal,), (first, second) = hosts.refusals(), hosts.requests
    assert "signature" in refusal or "encrypted" in refusal
    assert all(f"c2lnbmF0dXJl000{number}" in json.dumps(first.body) for number in (0, 1))
    assert "buy milk" in second.results[0]


def test_gemini_takes_any_tools_name_and_schema(ask, hosts):
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}, "any": True}, "required": ["next"]}
    properties = {"tree": {"$ref": "#/$defs/node", "minProperties": 1}, "$id": {"const": 1}, "again": {"$ref": "#"}}
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "$defs": {"node": node}, "type": "object"}
    tool = Tool("1password__find", "Finds.", {**schema, "properties": properties}, None, ())
    hosts.scripts[""] = [Turn("", [("_1password__find", {})]), Turn("Done")]
    said = ask(GEMINI, tools=(tool,)).message
    assert said.calls[0].name == tool.name
    ask(GEMINI, [HELLO, *answered(said)], (tool,))
    sent = hosts.requests[0].body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"]["properties"]
    assert sent["tree"] == {**node, "properties": {"next": {"type": "object"}, "any": {}}, "minProperties": 1}
    assert (sent["$id"], sent["again"]) == ({"const": 1}, {"type": "object"})


@own_formats
def test_each_message_is_serialised_once(ask, hosts, name):
    hosts.scripts[""] = lambda request: Turn("Hi")
    history = [Message("user", "Hello")]
    for _ in range(3):
        history += [ask(name, history).message, Message("user", "More")]
    object.__setattr__(history[0], "text", "Changed behind its back")
    ask(name, history)
    assert hosts.requests[-1].asked[0] == "Hello"
