import asyncio

import pytest

from ciri_core import Action, Subagent, tool


@tool(effects={"read"})
async def read(context, path: str):
    context.saw(context.path(path))
    return "read"


@tool(effects={"write"})
async def write(context, path: str, text: str):
    context.write(context.path(path), text.encode())
    return "written"


@tool(effects={"execute"}, actions=lambda context, path: [Action("execute", f"touch {path}")])
async def touch(context, path: str):
    context.path(path).write_text("by a command")
    return "ran"


@pytest.fixture
def project(kernel):
    kernel.tools = [read, write, touch]
    return kernel.files.project


def writing(path, text):
    return [("write", {"path": path, "text": text})]


def undo(kernel, thread):
    async def take_back():
        async with kernel.thread(thread) as opened:
            return opened.undo()

    return asyncio.run(take_back())


def test_the_second_of_two_writers_is_told_to_read_again(kernel, project):
    kernel.files.write("a", "start")
    kernel.subagents = [Subagent("other", "", "")]
    reading = [("read", {"path": "a"})]
    other = [("task", {"subagent_type": "other", "description": "job"})]
    kernel.script(
        main=[reading, other, writing("a", "lost"), reading, writing("a", "mine"), writing("a", "again"), "ok"],
        other=[reading, writing("a", "theirs"), "ok"],
    )
    kernel.run(mode="full")
    assert [text for text in kernel.results() if "Read it again" in text] == [kernel.results()[4]]
    assert (project / "a").read_text() == "again"


def test_undo_restores_what_was_changed_and_names_the_rest(kernel, project):
    kernel.files.write("script", "old").chmod(0o751)
    kernel.files.write("kept", "old")
    steps = [writing("script", "1"), writing("script", "2"), writing("new/deep/file", "x"), writing("kept", "new")]
    kernel.script(main=[*steps, [("touch", {"path": "built"})], "ok"])
    result = kernel.run(mode="full")
    assert (project / "script").stat().st_mode & 0o777 == 0o751
    kernel.files.write("kept", "the user's")

    undone = undo(kernel, result.thread)
    assert (undone.restored, undone.changed_since) == (["script", "new/deep/file", "built"], ["kept"])
    assert (undone.changed_by_commands, undone.commands) == ([], ["touch built"])
    assert {path.name: path.read_text() for path in project.iterdir() if path.name != ".ciri"} == {
        "script": "old",
        "kept": "the user's",
    }
    assert (project / "script").stat().st_mode & 0o777 == 0o751
    assert undo(kernel, result.thread) is None


def test_undo_takes_back_a_file_that_a_command_changed_between_two_writes(kernel, project):
    reading = [("read", {"path": "a"})]
    kernel.script(main=[writing("a", "1"), [("touch", {"path": "a"})], reading, writing("a", "2"), "ok"])
    undone = undo(kernel, kernel.run(mode="full").thread)
    assert (undone.restored, undone.changed_since, (project / "a").exists()) == (["a"], [], False)


def test_undo_brings_back_a_file_that_a_folder_replaced(kernel, project):
    @tool(effects={"write"})
    async def replace(context):
        context.write(project / "x", None)
        context.write(project / "x/inner", b"new")
        return "replaced"

    kernel.files.write("x", "old")
    kernel.tools = [replace]
    kernel.script(main=[[("replace", {})], "ok"])
    undo(kernel, kernel.run(mode="full").thread)
    assert (project / "x").read_text() == "old"
