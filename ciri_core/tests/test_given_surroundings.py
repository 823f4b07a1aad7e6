"""Threads and apps in one process keep apart, and a task works where it is put."""

import asyncio

import pytest

from ciri_core import Action, App, Decision, Entry, Subagent, Thread, ToolError, ToolResult, hookimpl, tool


@tool(effects={"write"}, actions=lambda context, path: [Action("write", path=context.path(path))], file_argument="path")
async def write_file(context, path: str):
    context.app.warn(f"warning for {context.request}")
    await asyncio.sleep(0.01)
    context.write(context.path(path), context.request.encode())
    return "written"


class Person:
    def __init__(self, choice):
        self.choice, self.asked = choice, []

    async def decide(self, approval):
        self.asked.append(approval)
        return Decision(self.choice)


@pytest.fixture(autouse=True)
def writer(kernel):
    kernel.tools = [write_file]
    kernel.script(main=[[("write_file", {"path": "out"})], "done"], worker=[[("write_file", {"path": "out"})], "done"])


async def run(app, text, user=None, **options):
    events = []
    async with Thread(app, listener=events.append, user=user, **options) as thread:
        result = await thread.run(text)
    return result, [event.text for event in events if event.type == "notice"]


def together(*requests):
    async def both():
        return await asyncio.gather(*requests)

    return asyncio.run(both())


def test_two_threads_on_one_app_share_no_warnings(kernel):
    app = kernel.app(mode="full")
    (_, one), (_, two) = together(run(app, "one"), run(app, "two"))
    assert (one, two, kernel.warnings) == (["warning for one"], ["warning for two"], [])


def test_two_threads_on_one_app_share_no_answers(kernel):
    app, trusting, wary = kernel.app(), Person("always"), Person("reject")
    (one, _), (two, _) = together(run(app, "one", trusting), run(app, "two", wary))
    assert (one.changed, two.changed, len(wary.asked)) == (["out"], [], 1)


def test_two_apps_work_in_their_own_folders(kernel, tmp_path):
    kernel.files.settings(mode="workspace")
    apps = {name: tmp_path / name for name in ("one", "two")}
    for name, folder in apps.items():
        folder.mkdir()
        apps[name] = App(folder=folder, plugins={"test": kernel})
    results = together(*(run(app, name) for name, app in apps.items()))
    assert [(tmp_path / name / "out").read_text() for name in apps] == ["one", "two"]
    assert [app.threads.ids() for app in apps.values()] == [[result.thread] for result, _ in results]


def test_a_resumed_threads_folder_and_model_stay_its_own(kernel):
    part = kernel.files.write("part/keep", "").parent

    async def scene():
        first = App(folder=part, plugins={"test": kernel})
        first.configure(model="openai/other")
        async with Thread(first) as thread:
            old = await thread.run("old", token_budget=1)
        app = kernel.app(mode="full")
        async with Thread(app, old.thread) as resumed, Thread(app) as fresh:
            await asyncio.gather(resumed.resume(token_budget=10**6), fresh.run("fresh"))
            return resumed.model().name, fresh.model().name

    assert asyncio.run(scene()) == ("openai/other", "openai/scripted")
    assert [(folder / "out").read_text() for folder in (part, part.parent)] == ["old", "fresh"]


def test_a_child_works_in_the_workspace_that_it_is_given_and_only_there(kernel, tmp_path):
    (copy := tmp_path / "copy").mkdir()

    @tool(effects=())
    async def apart(context):
        return str(await context.delegate("worker", "apart", key="k", workspace=context.app.workspace(copy)))

    kernel.tools, kernel.subagents = [write_file, apart], [Subagent("worker", "", "")]
    writes = [("write_file", {"path": path}) for path in ("out", "secrets/a", str(kernel.files.project / "escaped"))]
    kernel.files.settings(permissions={"deny": ["write_file(secrets/**)"]})
    kernel.script(main=[[("apart", {})], "done"], worker=[writes, "done"])
    result = kernel.run(mode="workspace")
    assert ([path.name for path in copy.iterdir()], len(result.refused)) == (["out"], 2)
    assert [path.name for path in kernel.files.project.iterdir()] == [".ciri"]


class Counted(Entry, kind="test.counted"):
    tool: str
    note: str = ""


class Around:
    def __init__(self, before=None):
        self.before = before

    @hookimpl
    async def ciri_before_tool(self, context, tool):
        await asyncio.sleep(0)
        if self.before:
            raise self.before
        context.thread.record(Counted(tool.name, "with sk-scripted-key"), context.task_id)

    @hookimpl
    async def ciri_after_tool(self, context, result):
        return ToolResult(f"{result.text}, and {len(context.thread.entries(Counted))} counted")


def test_plugins_await_around_a_call_and_keep_entries_of_their_own(kernel):
    kernel.plugins = {"first": Around(), "second": Around()}
    thread = kernel.run(mode="full").thread
    assert kernel.results() == ["written, and 2 counted, and 2 counted"]
    stored = kernel.thread(thread).entries(Counted)
    assert [(each.task, each.entry.tool, each.entry.note) for each in stored] == [
        ("main", "write_file", "with [secret]")
    ] * 2


@pytest.mark.parametrize("error", [ToolError("Not today."), KeyError("a bug")])
def test_a_call_does_not_run_if_what_comes_before_it_fails(kernel, error):
    kernel.plugins = {"around": Around(before=error)}
    assert kernel.run(mode="full").changed == []
    assert error.args[0] in kernel.results()[0]


def test_a_file_that_changes_while_its_question_is_open_is_asked_about_again(kernel):
    class Busy(Person):
        async def decide(self, approval):
            self.choice = "reject" if self.asked else "always"
            kernel.files.write("out", "the user's")
            return await super().decide(approval)

    kernel.run(user=(user := Busy("")))
    assert ("changed while you were asked" in user.asked[1].preview, len(user.asked)) == (True, 2)
    assert (kernel.files.project / "out").read_text() == "the user's"
