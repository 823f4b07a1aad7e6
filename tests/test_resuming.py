"""`ciri resume` after a limit, an undo or a restart."""

import pytest

from ciri_core.testing import HttpError, Say, call, wait_until


def write(path):
    return call("write_file", file_path=path, content="new")


def costly(*calls):
    """A reply after which the next does not fit the budget that these tests give."""
    return Say(calls=calls, tokens=(30_000, 1))


def run_out_of_budget(ciri, *arguments, **options):
    assert ciri("do", "--yes", "--token-budget", 50_000, *arguments, **options).code == 3


@pytest.mark.parametrize("background", [False, True])
def test_children_that_the_requests_budget_cut_short_go_on_at_every_depth(ciri, model, background):
    def task(agent, description):
        return call("task", subagent_type=agent, description=description, run_in_background=background)

    def passing_on(request):
        return "deep answer" if "deep answer" in request.last else "Waiting."

    model.script(task("coordinator", "job-A"), passing_on)
    model.script(task("general", "job-B"), passing_on, when="job-A")
    model.script(costly(call("ls")), "deep answer", when="job-B")
    run_out_of_budget(ciri, "go")

    result = ciri("resume", "--json").result

    assert (result["text"], [task["status"] for task in result["tasks"]]) == ("deep answer", ["completed"] * 2)
    assert sum(request.first == "job-B" for request in model.requests) == 2


def test_relative_paths_start_where_the_request_was_made(ciri, model):
    ciri.write("README", "precious")
    folder = ciri.write("part/a.txt", "").parent
    model.script(costly(call("ls")), write("README"), "Done.")
    run_out_of_budget(ciri, "go", cwd=folder)

    ciri("resume", "--yes")

    assert [(each / "README").read_text() for each in (ciri.project, folder)] == ["precious", "new"]


def test_a_request_whose_folder_is_gone_is_not_resumed_elsewhere(ciri, model):
    (folder := ciri.project / "part").mkdir()
    model.script(costly(call("ls")))
    run_out_of_budget(ciri, "go", cwd=folder)
    folder.rmdir()
    run = ciri("resume", "--yes")
    assert (run.code, "part, which is gone" in run.stderr) == (2, True)


def test_the_repl_returns_to_its_own_folder_after_a_resume(ciri, model):
    (folder := ciri.project / "part").mkdir()
    model.script(costly(call("ls")), "Resumed.", when="first")
    model.script(write("README"), "Written.", when="second")
    run_out_of_budget(ciri, "first", cwd=folder)
    terminal = ciri.terminal("--yes", "--continue")
    terminal.expect("You >")
    terminal.send("/resume\r")
    terminal.expect("✓ completed")
    terminal.send("second\r")
    terminal.expect("Written.")
    assert (ciri.project / "README").exists()


def test_undo_takes_back_what_was_resumed_after_an_earlier_undo(ciri, model):
    model.script(write("old"), "Done.", when="first")
    model.script(costly(write("a")), write("b"), "Done.", when="second")
    ciri("do", "--yes", "first")
    run_out_of_budget(ciri, "--continue", "second")
    for command in (["undo"], ["resume", "--yes"], ["undo"]):
        assert ciri(*command).code == 0
    assert sorted(path.name for path in ciri.project.iterdir()) == [".ciri", "old"]


def test_undo_does_not_change_which_thread_is_the_latest(ciri, model):
    model.script(write("a"), "Done.", when="first")
    model.script("Done.", "More.", when="second")
    ciri("do", "--yes", "first")
    ciri("do", "second")
    ciri("undo")
    ciri("do", "--continue", "more")
    assert model.requests[-1].first == "second"


def test_a_schema_that_comes_too_late_is_refused(ciri, model):
    ciri.write("schema.json", {"type": "object"})
    model.script("prose")
    ciri("do", "go")
    assert ciri("resume", "--schema", "schema.json").code == 2
    model.interject(HttpError(400))
    ciri("do", "--agent", "explore", "go")
    assert ciri("resume", "--schema", "schema.json").code == 2


def test_the_model_is_told_once_that_its_background_command_died(ciri, model):
    model.script(call("execute", command="sleep 600", run_in_background=True), Say("Too late.", delay=60), "Done.")
    process = ciri.start("do", "--yes", "go")
    wait_until(lambda: len(model.requests) == 2)
    process.kill()
    process.wait()
    model.interject("Noted.")

    ciri("resume", "--yes")
    ciri("do", "--continue", "more")

    assert "no background command" in model.requests[2].last
    assert sum("no background command" in text for text in model.requests[3].texts("user")) == 1
