import asyncio
import re
from pathlib import Path

import pytest

from ciri_core import (
    ContextFull,
    Image,
    Message,
    ModelError,
    Reply,
    Route,
    Section,
    Subagent,
    Tool,
    ToolCall,
    ToolResult,
    Toolset,
    Usage,
    hookimpl,
    tool,
)


@tool(effects=())
async def repeat(context, text: str, times: int = 1):
    return text * times


def raw(*calls, cut=False, text=""):
    return Reply(Message("assistant", text, calls=tuple(ToolCall(*call) for call in calls), cut=cut))


@pytest.mark.parametrize(
    ("name", "arguments", "told"),
    [
        ("repeat", '{"text": "a', "not valid JSON"),
        ("repeat", "[1]", "must be an object"),
        ("repeat", '{"text": "a", "times": "many"}', "times: Input should be a valid integer"),
        ("repeat", '{"txet": "a"}', "text: Field required"),
        ("no.such tool", "{}", "Unknown tool 'no_such_tool'"),
    ],
)
def test_the_model_is_told_what_was_wrong_with_a_call_and_goes_on(kernel, name, arguments, told):
    kernel.tools = [repeat]
    kernel.script(main=[raw(("1", name, arguments)), "sorry"])
    assert kernel.run().text == "sorry"
    assert told in kernel.results()[0]


def test_calls_get_distinct_ids_and_results_keep_their_order(kernel):
    @tool(effects=())
    async def slow(context):
        await asyncio.sleep(0.02)
        return "slow"

    kernel.tools = [slow, repeat]
    kernel.script(main=[raw(("0", "slow", ""), ("0", "repeat", '{"text": "fast", "times": null}'))] * 2 + ["ok"])
    kernel.run()
    results = [message for message in kernel.prompts[-1] if message.role == "tool"]
    assert [message.text for message in results] == ["slow", "fast"] * 2
    assert len({message.call_id for message in results}) == 4


@pytest.mark.parametrize("error", [RuntimeError("oops"), SystemExit(3), asyncio.CancelledError()])
def test_a_tool_that_raises_anything_costs_only_its_call(kernel, error):
    @tool(effects=())
    async def broken(context):
        raise error

    kernel.tools = [broken, repeat]
    kernel.script(main=[[("broken", {}), ("repeat", {"text": "fine"})], "ok"])
    assert kernel.run().text == "ok"
    assert [message.failed for message in kernel.prompts[-1][2:]] == [True, False]


def test_repeating_a_failing_call_ends_at_a_limit(kernel):
    kernel.brain = lambda prompt: [("missing", {})]
    result = kernel.run()
    assert (result.status, len(kernel.prompts)) == ("limit", 5)


def test_an_answer_cut_at_the_output_limit_is_not_completed_and_can_be_resumed(kernel):
    async def both():
        async with kernel.thread() as thread:
            return await thread.run("go"), await thread.resume()

    kernel.script(main=[raw(text="The answer is", cut=True), "42"])
    assert [(result.status, result.text) for result in asyncio.run(both())] == [
        ("limit", "The answer is"),
        ("completed", "42"),
    ]


def test_retries_are_bounded(kernel):
    def brain(prompt):
        raise ModelError("down", transient=True, wait=0)

    kernel.brain = brain
    assert kernel.run().reason == "down (gave up after 6 attempts)"


def test_missing_usage_is_estimated_so_that_budgets_hold(kernel):
    kernel.tools = [repeat]
    kernel.brain = lambda prompt: raw(("", "repeat", '{"text": "a"}'))
    assert kernel.run(token_budget=5000).status == "limit"


def test_a_huge_result_is_cut_to_an_excerpt_that_leads_to_the_rest(kernel):
    kernel.tools = [repeat]
    kernel.script(main=[[("repeat", {"text": "line\n", "times": 100_000})], "ok"])
    kernel.run()
    (text,) = kernel.results()
    saved = Path(re.search(r"lines in (\S+)]", text)[1])
    assert len(text) < 20_000
    assert saved.read_text() == "line\n" * 100_000
    assert kernel.app().folders.readable(saved)


@pytest.mark.parametrize("window_is_known", [True, False])
def test_a_full_context_is_compacted_in_a_child_with_calls_still_paired(kernel, window_is_known):
    steps = iter(range(30))

    def brain(prompt):
        size = sum(len(message.text) for message in prompt.messages) // 4
        if size > 4000:
            raise ContextFull("too long")
        if not prompt.tools:
            return "THE SUMMARY"
        asked = [call.id for message in prompt.messages for call in message.calls]
        assert asked == [message.call_id for message in prompt.messages if message.role == "tool"]
        assert "the original job" in prompt.messages[0].text
        if (step := next(steps, None)) is None:
            return "finished"
        calls = (ToolCall("", "repeat", f'{{"text": "x", "times": {900 + step}}}'),) * 2
        return Reply(Message("assistant", calls=calls), Usage(size, 10))

    kernel.model_options = {"context_tokens": 4000} if window_is_known else {}
    kernel.tools, kernel.subagents, kernel.brain = [repeat], [Subagent("worker", "", "")], brain
    result = kernel.run("the original job", agent="worker")
    assert (result.status, result.text) == ("completed", "finished")
    assert "THE SUMMARY" in kernel.prompts[-1][0].text


def test_a_request_that_cannot_fit_fails_clearly(kernel):
    def brain(prompt):
        raise ContextFull("9000 > 4000")

    kernel.brain = brain
    assert kernel.run().reason == "the request does not fit the model's context: 9000 > 4000"


def test_hundreds_of_tools_are_searched_and_not_sent(kernel):
    async def echo(context):
        return "called"

    async def load():
        many = [Tool(f"wiki__page{n}", f"Reads page {n}", {"type": "object"}, echo, ["read"]) for n in range(300)]
        return [*many, Tool("wiki__listInvoices", "Lists bills", {"type": "object"}, echo, ["read"])]

    shown = []

    def brain(prompt):
        shown.append([tool.name for tool in prompt.tools])
        return [[("find_tools", {"query": "invoice"})], [("wiki__listInvoices", {})], "ok"][len(shown) - 1]

    kernel.tools, kernel.brain = [Toolset("wiki", load)], brain
    kernel.subagents = [Subagent("reader", "", "", tools=["wiki__*"])]
    kernel.run(agent="reader")
    assert shown == [["find_tools"], *[["find_tools", "wiki__listInvoices"]] * 2]
    assert kernel.results()[-1] == "called"


class Routing:
    @hookimpl
    def ciri_route(self, request, subagents):
        ranked = [(agent.name, 1.0) for agent in reversed(subagents)]
        return Route("billing" if "invoice" in request else None, ranked)

    @hookimpl
    def ciri_prompt(self, context):
        return [Section("always"), Section(f"about {context.request}", varies=True)]


def test_a_handoff_runs_the_specialist_first_with_the_recent_conversation(kernel):
    async def both():
        async with kernel.thread() as thread:
            await thread.run("hello")
            return await thread.run("check the invoice")

    kernel.plugins["routing"], kernel.subagents = Routing(), [Subagent("billing", "", "")]
    kernel.script(main=["hi there", "It is fine."], billing=["all lines match"])
    assert asyncio.run(both()).text == "It is fine."
    _, specialist, wording = kernel.prompts
    assert specialist[0].text.startswith("check the invoice")
    assert "assistant: hi there" in specialist[0].text
    assert "status: completed" in wording[-1].text and "all lines match" in wording[-1].text


def test_a_json_answer_passes_through_a_handoff_unchanged(kernel):
    kernel.plugins["routing"], kernel.subagents = Routing(), [Subagent("billing", "", "")]
    kernel.script(billing=['{"total":  3}'])
    assert kernel.run("invoice").text == '{"total":  3}'


def test_what_varies_by_request_stays_out_of_the_system_prompt(kernel):
    systems = []
    kernel.plugins["routing"] = Routing()
    kernel.subagents = [Subagent(f"agent{n}", "", "") for n in range(30)]
    kernel.brain = lambda prompt: systems.append(prompt.system) or "ok"
    kernel.run("one"), kernel.run("two")
    assert systems[0] == systems[1]
    assert systems[0].endswith("always") and "agent29" not in systems[0]
    assert re.findall(r"- agent(\d+)", kernel.prompts[1][0].text) == [str(n) for n in range(29, 19, -1)]
    assert kernel.prompts[1][0].text.endswith("about two")


@pytest.mark.parametrize("window_is_known", [True, False])
def test_every_result_reaches_a_model_however_many_there_are(kernel, window_is_known):
    seen = set()

    def brain(prompt):
        text = "".join(message.text for message in prompt.messages)
        if len(text) > 128_000 * 4:
            raise ContextFull("too long")
        seen.update(re.findall(r"(?:<\d+>){800}", text))
        if prompt.tools and text == "go":
            return [("repeat", {"text": f"<{n}>", "times": 800}) for n in range(100, 300)]
        return "done"

    kernel.model_options = {"context_tokens": 128_000} if window_is_known else {}
    kernel.tools, kernel.brain = [repeat], brain
    assert (kernel.run().text, len(seen)) == ("done", 200)


def test_every_picture_reaches_a_model_that_takes_only_a_few_at_a_time(kernel):
    seen = set()

    @tool(effects=())
    async def photo(context, number: int):
        return ToolResult(f"photo {number}", (Image("image/png", f"picture{number}"),))

    def brain(prompt):
        if len(pictures := [image for message in prompt.messages for image in message.images]) > 7:
            raise ContextFull("HTTP 413")
        seen.update(pictures)
        return [("photo", {"number": n}) for n in range(60)] if len(kernel.prompts) == 1 else "done"

    kernel.tools, kernel.brain = [photo], brain
    assert (kernel.run().text, len(seen)) == ("done", 60)


def test_a_subagents_effort_beats_the_setting_and_is_inherited(kernel):
    efforts = {}

    def brain(prompt):
        name = prompt.context.agent.name
        efforts[name] = prompt.effort
        child = {"main": "boss", "boss": "worker"}.get(name) if len(prompt.messages) == 1 else None
        return [("task", {"subagent_type": child, "description": "job"})] if child else "done"

    kernel.files.settings(effort="high")
    kernel.subagents = [Subagent("boss", "", "", tools=["task"], effort="low"), Subagent("worker", "", "")]
    kernel.brain = brain
    kernel.run()
    assert efforts == {"main": "high", "boss": "low", "worker": "low"}
