"""The direct client, against the ways in which real servers reply and fail."""

import json
import random
import time
from email.utils import formatdate

import pytest

from ciri_core import ContextFull, Image, Message, ModelError, Tool, ToolCall, Unavailable
from ciri_core.testing import HttpError, RawStream, Say, call
from ciri_models.events import Events

HELLO = Message("user", "Hello")
PICTURE = Image("image/png", "cGljdHVyZQ==")


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def piece(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.fixture
def failure(ask, model):
    def of(step, name="openai/scripted"):
        model.interject(step)
        with pytest.raises(ModelError) as caught:
            ask(name)
        return caught.value

    return of


def test_text_streams_and_parallel_calls_arrive_whole(ask, model):
    model.script(Say("x" * 100, [call("look", at="a"), call("look", at="b")], tokens=(12, 5)))
    reply = ask()
    assert [len(text) for text in ask.pieces] == [40, 40, 20]
    assert [c.arguments for c in reply.message.calls] == ['{"at": "a"}', '{"at": "b"}']
    assert (reply.usage.input_tokens, reply.usage.output_tokens, reply.usage.cost_usd) == (12, 5, None)


A, B = '{"at": "a"}', '{"at": "b"}'
QUIRKS = {
    "all index 0": [piece("look", A, index=0, id="1"), piece("look", B, index=0, id="2")],
    "index 0 in pieces": [
        *(piece("look", "", index=0, id="1"), piece(None, A, index=0)),
        *(piece("look", B[:4], index=0, id="2"), piece(None, B[4:], index=0)),
    ],
    "no index or id": [piece("look"), piece(None, A), piece("look"), piece(None, B)],
    "one id": [piece("look", A, index=0, id="1"), piece("look", B, index=0, id="1")],
    "objects": [piece("look", {"at": "a"}, index=0, id="1"), piece("look", {"at": "b"}, index=1, id="2")],
    "interleaved": [
        *(piece("look", A[:4], index=0, id="1"), piece("look", B[:4], index=1, id="2")),
        *(piece(None, A[4:], index=0), piece(None, B[4:], index=1)),
    ],
    "interleaved by id": [
        *(piece("look", A[:4], index=0, id="1"), piece("look", B[:4], index=0, id="2")),
        *(piece(None, A[4:], index=0, id="1"), piece(None, B[4:], index=0, id="2")),
    ],
    "name repeated": [
        *(piece("look", part, index=0, id="1") for part in (A[:4], A[4:], "")),
        piece("look", B, index=1, id="2"),
    ],
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_quirky_calls_with_finish_reason_stop_and_no_usage(ask, model, quirk):
    model.script(RawStream([{"choices": []}, *QUIRKS[quirk], delta("stop")]))
    reply = ask()
    assert [(c.name, c.arguments) for c in reply.message.calls] == [("look", A), ("look", B)]
    assert reply.usage is None


@pytest.mark.parametrize(
    "stream",
    [
        RawStream([delta(content="The answer is")], cut=True),
        RawStream([delta(content="The answer is"), "[DONE]"]),
        RawStream([delta(content="The answer is"), '{"choices": [{"del']),
        RawStream([delta(content="The answer is"), delta("error")]),
        RawStream(
            [delta(content="The answer is"), {"error": {"message": "Upstream died", "code": 502}}, delta("stop")]
        ),
        RawStream([delta(content="The answer is"), {"error": "Upstream died"}]),
        RawStream([delta("unheard_of", content="The answer is")]),
        RawStream([delta("tool_calls", content="The answer is")]),
        RawStream(
            [{"choices": [{"delta": {}, "finish_reason": "stop", "native_finish_reason": "MALFORMED_RESPONSE"}]}]
        ),
        RawStream([]),
    ],
)
def test_a_fragment_is_never_an_answer(failure, stream):
    assert failure(stream).transient


def test_silence_is_an_outage_but_a_slow_stream_is_not(ask, env, failure, model):
    env(CIRI_MODEL_IDLE_SECONDS="1")
    for step in (RawStream([delta(content="The"), 60]), Say("Late", delay=60)):
        error = failure(step)
        assert error.outage and "CIRI_MODEL_IDLE_SECONDS" in str(error)
    model.script(Say("x" * 320, pause=0.2))
    assert ask().message.text == "x" * 320


@pytest.mark.parametrize(
    "stream",
    [RawStream([delta("stop", content="Hi")], cut=True), RawStream([delta("stop", content="Hi"), "[DONE]", 600])],
)
def test_a_whole_reply_counts_however_the_connection_ends(ask, model, stream):
    model.script(stream)
    assert ask().message.text == "Hi"


def test_length_filters_and_refusals(ask, failure, model):
    model.script(Say("The answer is", finish_reason="length"))
    assert ask().message.cut
    filtered = failure(Say("The", finish_reason="content_filter"))
    refused = failure(RawStream([delta(refusal="I cannot"), delta("stop", refusal=" help.")]))
    assert "content filter" in str(filtered) and str(refused).endswith("refused: I cannot help.")
    assert not filtered.transient and not refused.transient


@pytest.mark.parametrize(
    ("error", "kind", "says"),
    [
        (HttpError(500), "outage", "HTTP 500: scripted failure"),
        (HttpError(529), "outage", "HTTP 529"),
        (RawStream([{"error": {"message": "Upstream died"}}]), "outage", "died"),
        (HttpError(500, "model requires more system memory"), "final", "memory"),
        (HttpError(500, "error parsing tool call: raw='{'"), "transient", "tool call"),
        (HttpError(408), "transient", "HTTP 408"),
        (HttpError(429), "rate", "HTTP 429"),
        (HttpError(429, "You exceeded your current quota", code="insufficient_quota"), "unavailable", "used up"),
        (HttpError(400, "Your credit balance is too low"), "unavailable", "used up"),
        (HttpError(403, "Your team doesn't have any credits yet."), "unavailable", "used up"),
        (HttpError(403, "This API method requires billing to be enabled."), "unavailable", "used up"),
        (HttpError(402), "unavailable", "used up"),
        (
            HttpError(401, "Incorrect API key: sk-scripted-key"),
            "unavailable",
            "[secret] (check the key in OPENAI_API_KEY)",
        ),
        (HttpError(404), "final", "model's name"),
        (HttpError(400, "Unknown field"), "final", "Unknown field"),
        (HttpError(400, "Too long", code="context_length_exceeded"), "full", "Too long"),
        (HttpError(400, "the request exceeds the available context size"), "full", "exceeds"),
        (HttpError(400, "input length and `max_tokens` exceed context limit: 150000 + 64000"), "full", "64000"),
        (HttpError(400, "`inputs` tokens + `max_new_tokens` must be <= 8193"), "full", "8193"),
        (HttpError(429, "This would exceed the rate limit of 30,000 input tokens per minute"), "rate", "minute"),
        (HttpError(413), "full", "HTTP 413"),
        (RawStream([{"error": {"message": "Slow down", "code": 429}}]), "rate", "Slow down"),
        (RawStream([{"error": {"message": "maximum context length is 8192"}}]), "full", "8192"),
        (
            RawStream([{"error": {"message": "x", "code": 400, "metadata": {"raw": '{"error": "Bad"}'}}}]),
            "final",
            "Bad",
        ),
    ],
)
def test_errors_are_sorted_by_what_helps(failure, error, kind, says):
    raised = failure(error)
    kinds = {
        "full": isinstance(raised, ContextFull),
        "unavailable": isinstance(raised, Unavailable),
        "rate": raised.rate_limited,
        "outage": raised.outage,
        "transient": raised.transient,
    }
    assert next(filter(kinds.get, kinds), "final") == kind
    assert says in str(raised)


def test_retry_after_in_seconds_or_as_a_date(failure):
    def wait(value, header="Retry-After"):
        return failure(HttpError(503, headers={header: value})).wait

    assert [wait("3"), wait("1500", "retry-after-ms"), wait("-1"), wait(formatdate(0, usegmt=True))] == [3, 1.5, 0, 0]
    assert 3000 < wait(formatdate(time.time() + 3600, usegmt=True)) <= 3600
    assert wait("soon") is wait("nan") is None


@pytest.mark.parametrize(
    ("hint", "seconds"),
    [
        ("try again in 33.6s.", 33.6),
        ("try again in 1m2s", 62),
        ("Try again in 250ms", 0.25),
        ("retry after 2 minutes", 120),
    ],
)
def test_a_wait_in_words_is_read_also_inside_a_stream(failure, hint, seconds):
    message = f"Rate limit reached. Please {hint} See 5 more ways."
    assert failure(HttpError(429, message)).wait == pytest.approx(seconds)
    assert failure(RawStream([{"error": {"message": message}}])).wait == pytest.approx(seconds)


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens",
        "prompt is too long: 9000 tokens > 8192 maximum",
        "The input token count (9000) exceeds the maximum number of tokens allowed (8192).",
        "request (9000 tokens) exceeds the available context size (8192 tokens)",
    ],
)
def test_the_window_that_a_server_names_is_passed_on(failure, message):
    assert failure(HttpError(400, message)).context_tokens == 8192


def test_a_server_that_ignores_stream_or_is_no_model_server(ask, hosts):
    calls = [{"id": id, "function": {"name": "look", "arguments": {"at": id}}} for id in "ab"]
    whole = {"choices": [{"message": {"content": "Hi", "tool_calls": calls}, "finish_reason": "tool_calls"}]}
    hosts.canned += [(200, json.dumps(whole, indent=2).encode()), (200, b"<html>\n<p>Log in</p>"), (502, b"<h1>Bad")]
    assert [c.arguments for c in ask().message.calls] == [A, B]
    assert ask.pieces == ["Hi"]
    for says, transient in (("not a chat completion: <html> <p>Log in", False), ("HTTP 502: <h1>Bad", True)):
        with pytest.raises(ModelError, match=says) as caught:
            ask()
        assert caught.value.transient == transient


def test_a_line_of_any_length(ask, model):
    model.script(RawStream([delta("stop", content="é" * 2_000_000)]))
    assert ask(messages=[Message("user", "x" * 2_000_000)]).message.text == "é" * 2_000_000


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_events_are_the_same_however_the_bytes_are_split(end):
    body = end.join(["\ufeffdata: é\u2028", "", ": ping", "", "event: x", "data:{", "data: }", "", "data: z"]).encode()
    for seed in range(200):
        cuts = sorted(random.Random(seed).sample(range(1, len(body)), seed % 30))
        events, pieces = Events(), [body[a:b] for a, b in zip([0, *cuts], [*cuts, len(body)], strict=True)]
        assert [e for data in [*pieces, b""] for e in events.feed(data)] == ["é\u2028".encode(), b"{\n}", b"z"]


def test_lone_surrogates_go_neither_out_nor_in(ask, model):
    model.script(RawStream([delta(content="\ud83d"), delta(content="\ude00 \udc80"), delta("stop")]))
    assert ask(messages=[Message("user", "caf\udce9.txt")]).message.text == "😀 \ufffd"
    assert model.requests[0].last == "caf?.txt"
    assert "".join(ask.pieces).encode()


def test_empty_messages_are_filled(ask, model):
    model.script(lambda request: "Hi")
    said = Message("assistant", calls=(ToolCall("1", "look", "{}"),))
    ask(messages=[HELLO, Message("assistant", " "), HELLO, said, Message("tool", call_id="1")], tools=())
    assert [m["content"] for m in model.requests[0].messages[2:]] == ["(empty)", "Hello", None, "(empty)"]


def with_images():
    said = Message("assistant", calls=(ToolCall("1", "look", "{}"), ToolCall("2", "look", "{}")))
    return [
        Message("user", "", (PICTURE,)),
        said,
        Message("tool", "a.png", (PICTURE,), call_id="1"),
        Message("tool", "b", call_id="2"),
    ]


def test_a_results_images_follow_all_the_results(ask, model):
    model.script(lambda request: "Hi")
    ask(messages=with_images())
    messages = model.requests[0].messages
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,cGljdHVyZQ=="}}
    assert [m["role"] for m in messages] == ["system", "user", "assistant", "tool", "tool", "user"]
    assert messages[1]["content"] == [image] and messages[3]["content"] == "a.png" and image in messages[5]["content"]


def test_a_model_without_vision_is_told_of_images(ask, env, model):
    model.script(lambda request: "Hi")
    env(DEEPSEEK_API_BASE=model.url)
    ask("deepseek/deepseek-v4-pro", with_images())
    assert "image_url" not in str(model.requests[0].body) and "cannot see images" in model.requests[0].results[0]


def test_reasoning_goes_back_only_to_the_model_that_wrote_it(ask, model):
    block = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "sealed"}
    signed = {"google": {"thought_signature": "call-signature"}}
    thoughts = [
        delta(reasoning_content=text, reasoning_details=[{**block, "text": text}]) for text in ("Let me", " see")
    ]
    ending = [
        delta(reasoning_details=[{**block, "signature": "s"}, sealed]),
        piece("look", A, id="1", extra_content=signed),
    ]
    model.script(RawStream([*thoughts, *ending, delta("tool_calls")]), "Done")
    history = [HELLO, ask().message, Message("tool", "a", call_id="1")]
    assert ask.pieces == []
    ask(messages=history)
    ask("openai/another", history)
    same, other = (request.messages[2] for request in model.requests[1:])
    assert same["reasoning_content"] == "Let me see" and same["tool_calls"][0]["extra_content"] == signed
    assert same["reasoning_details"] == [{**block, "text": "Let me see", "signature": "s"}, sealed]
    assert other.keys() == {"role", "content", "tool_calls"} and "signature" not in str(other)


def test_tools_and_messages_are_serialised_once(ask, model):
    made = []
    tool = Tool("look", "Looks.", lambda: made.append(1) or {"type": "object"}, None, ())
    model.script(lambda request: "Hi")
    history = [Message("user", "Hello")]
    history += [ask(messages=history, tools=(tool,)).message, HELLO]
    object.__setattr__(history[0], "text", "Changed behind its back")
    ask(messages=history, tools=(tool,))
    first, second = (json.dumps(request.body) for request in model.requests)
    assert second.startswith(first.removesuffix("]}")) and made == [1]


def test_only_claude_is_asked_to_cache(ask, env, model):
    model.script(lambda request: "Hi")
    env(OPENROUTER_API_BASE=model.url)
    history = [HELLO, *(Message(role, "x") for role in ("assistant", "user", "assistant", "user"))]
    ask("openrouter/anthropic/claude-sonnet-4.6", history)
    ask("openrouter/openai/gpt-6.2-sol", history)
    marked = [[i for i, m in enumerate(r.messages) if "cache_control" in str(m)] for r in model.requests]
    assert marked == [[0, 3, 5], []]
