"""The effort and the cap on a reply, in each provider's words."""

import pytest

from ciri_core import ContextFull
from ciri_core.testing import HttpError

from .hosts import Turn

pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier", "ignore:Accessing the .* on the instance")


def at(body, path):
    for key in path.split("."):
        body = (body or {}).get(key)
    return body


@pytest.fixture
def sent(ask, env, hosts):
    """The body of the one request that it takes."""
    env(OPENROUTER_API_BASE=hosts.url)
    hosts.scripts[""] = [Turn("Hi")]

    def body(name, **options):
        ask(name, **options)
        (request,) = hosts.requests
        return request.body

    return body


@pytest.mark.parametrize(
    ("name", "effort", "path", "value"),
    [
        ("anthropic/claude-sonnet-5-5", "max", "output_config.effort", "max"),
        ("anthropic/claude-sonnet-5-5", None, "output_config", None),
        ("anthropic/claude-sonnet-4-6", "low", "thinking", {"type": "adaptive"}),
        ("anthropic/claude-haiku-4-5", "medium", "thinking", {"type": "enabled", "budget_tokens": 8192}),
        ("anthropic/claude-haiku-4-5", None, "thinking", None),
        ("openai/responses/gpt-6.2-sol", "max", "reasoning.effort", "max"),
        ("openai/gpt-5.3-codex", "max", "reasoning.effort", "xhigh"),
        ("openai/gpt-5.5-pro", "low", "reasoning.effort", "medium"),
        ("openai/gpt-5-pro", "low", "reasoning.effort", "high"),
        ("openai/responses/gpt-4.1", "high", "reasoning", None),
        ("gemini/gemini-3.8-flash", "max", "generationConfig.thinkingConfig", {"thinkingLevel": "HIGH"}),
        ("gemini/gemini-2.5-pro", "low", "generationConfig.thinkingConfig", {"thinkingBudget": 1024}),
        ("openai/gpt-5", "max", "reasoning_effort", "high"),
        ("openai/gpt-4.1", "high", "reasoning_effort", None),
        ("hosted_vllm/unlisted", "medium", "reasoning_effort", "medium"),
        ("openrouter/openai/gpt-6.2-sol", "low", "reasoning", {"effort": "low"}),
        ("bedrock/us.anthropic.claude-sonnet-5-5", "low", "additionalModelRequestFields.output_config.effort", "low"),
    ],
)
def test_effort(sent, name, effort, path, value):
    assert at(sent(name, effort=effort), path) == value


@pytest.mark.parametrize(
    ("name", "cap", "path", "value"),
    [
        ("anthropic/claude-sonnet-5-5", None, "max_tokens", 128_000),
        ("anthropic/claude-haiku-4-5", 10**6, "max_tokens", 64_000),
        ("anthropic/claude-haiku-4-5", 500, "max_tokens", 500),
        ("openai/gpt-5.3-codex", 500, "max_output_tokens", 500),
        ("openai/gpt-5.3-codex", 1, "max_output_tokens", 16),
        ("openai/gpt-5.3-codex", None, "max_output_tokens", None),
        ("gemini/gemini-3.8-flash", 10**6, "generationConfig.maxOutputTokens", 65_536),
        ("openai/gpt-5", 500, "max_completion_tokens", 500),
        ("hosted_vllm/unlisted", 500, "max_tokens", 500),
        ("bedrock/us.anthropic.claude-sonnet-5-5", 5000, "inferenceConfig.maxTokens", 5000),
    ],
)
def test_cap(sent, name, cap, path, value):
    assert at(sent(name, max_output_tokens=cap, effort="max"), path) == value


def test_a_refused_effort_is_left_out_from_then_on(ask, model):
    refusal = HttpError(400, "Unrecognized request argument supplied: reasoning_effort")
    model.script(lambda request: refusal if "reasoning_effort" in request.body else "Hi")
    with ask.thread():
        assert [ask(effort="high").message.text for _ in range(2)] == ["Hi", "Hi"]
    assert len(model.requests) == 3 and "refused the effort" in ask.warnings[0]


@pytest.mark.parametrize(
    "refusal",
    [
        "max_tokens is too large: 9000. This model supports at most 4096 completion tokens",
        "The maximum context length is 8192. You requested 9100 (100 in the messages, 9000 in the completion)",
    ],
)
def test_a_refused_cap_is_left_out_but_a_much_smaller_one_is_sent(ask, model, refusal):
    model.script(lambda request: HttpError(400, refusal) if request.body.get("max_tokens", 0) > 4096 else "Hi")
    with ask.thread():
        for cap in (9000, 8000, 1000):
            ask(max_output_tokens=cap)
    assert [request.body.get("max_tokens") for request in model.requests] == [9000, None, None, 1000]


def test_a_context_that_is_full_without_the_cap_too_is_reported(ask, model):
    model.script(HttpError(400, "maximum context length is 8192 tokens. Reduce the messages or max_tokens."))
    with pytest.raises(ContextFull):
        ask(max_output_tokens=500)
    assert len(model.requests) == 2


def test_a_server_may_have_another_name_for_the_cap(ask, model):
    model.interject(HttpError(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."), "Hi")
    ask(max_output_tokens=500)
    assert model.requests[1].body["max_completion_tokens"] == 500 and "max_tokens" not in model.requests[1].body


def test_a_gateway_to_openai_may_ask_for_responses(ask, hosts):
    hosts.canned.append((400, {"error": {"message": "Function tools need /v1/responses with this model."}}))
    hosts.scripts[""] = [Turn("Hi")]
    assert ask("openai/gpt-6.2-sol").message.text == "Hi"
    assert [request.path for request in hosts.requests] == ["/v1/chat/completions", "/v1/responses"]
