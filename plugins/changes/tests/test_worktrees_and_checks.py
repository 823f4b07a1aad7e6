"""Children that work apart, and work that is checked before it counts as done."""

import shutil
import subprocess
import sys
import threading

import pytest

from ciri_core.testing import call, require

LINES = "".join(f"line {number}\n" for number in range(40))


def apart(name, agent="general", **more):
    return call("task", subagent_type=agent, description=f"job-{name}", isolation="worktree", **more)


def run(command):
    return call("execute", command=command)


def edit(old, new):
    return call("edit_file", file_path="a.txt", old_string=old, new_string=new)


def together(count, step):
    """The step, once this many children have come as far."""
    barrier = threading.Barrier(count, timeout=60)
    return lambda request: (barrier.wait(), step)[1]


def test_children_see_uncommitted_work_but_not_each_others_and_are_merged(ciri, model, commit, do):
    ciri.write("a.txt", "old"), ciri.write("gone", "")
    commit()
    file = ciri.write("a.txt", LINES)
    look, end = together(2, run("grep -c child a.txt")), together(2, "Done.")
    model.script(edit("line 3\n", "child one\n"), look, end, when="job-1")
    model.script(run("sed -i 's/line 30/child two/' a.txt; rm gone; mkdir d; touch d/new"), look, end, when="job-2")

    result = do([apart(1), apart(2)])

    assert [request.last for request in model.requests if len(request.results) == 2 and "job" in request.first] == [
        "1"
    ] * 2
    assert file.read_text() == LINES.replace("line 3\n", "child one\n").replace("line 30", "child two")
    assert [sorted(task["changed"]) for task in result["tasks"]] == [["a.txt"], ["a.txt", "d/new", "gone"]]
    assert (result["notes"], list(ciri.core.glob("worktrees/*/*"))) == ({}, [])
    assert (ciri("undo", "t2").code, file.read_text()) == (0, LINES.replace("line 3\n", "child one\n"))


@pytest.mark.parametrize("mode", ["ask", "full"])
def test_git_and_an_editable_install_work_on_the_childs_code(ciri, model, git, do, mode):
    require(shutil.which("bwrap"), "bubblewrap")
    (
        ciri.write("src/pkg/__init__.py", "VALUE = 'parent'\n"),
        ciri.write(".gitignore", ".venv/\nnode_modules/\n__pycache__/"),
    )
    git("init", "-q"), git("add", "-A"), git("commit", "-qm", "the first commit")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ciri.project / ".venv"], check=True)
    packages = next(ciri.project.glob(".venv/lib/*/site-packages"))
    ciri.write(packages / "pkg.pth", f"{ciri.project}/src\n"), ciri.write(packages / "dependency.py", "")
    ciri.write("node_modules/left/index.js", "installed")
    (ciri.project / "node_modules/own").symlink_to("../src/pkg")
    commands = [
        "sed -i s/parent/child/ src/pkg/__init__.py",
        ".venv/bin/python -c 'import dependency, pkg; print(pkg.VALUE)'",
        "cat node_modules/left/index.js node_modules/own/__init__.py | tr -d '\\n' | tee /dev/null",
        "git status --short",
        "git log --format=%s",
    ]
    model.script(*map(run, commands), "Done.", when="job-1")

    result = do(apart(1), flags=["--mode", mode, "--allow", "write_file"])

    expected = ["child", "installedVALUE = 'child'", " M src/pkg/__init__.py", "the first commit"]
    assert (model.requests[-2].results[1:], result["refused"]) == (expected, [])
    assert result["changed"] == ["src/pkg/__init__.py"]


def test_in_ask_mode_the_merge_is_one_question_with_the_whole_diff(ciri, model):
    writes = [call("write_file", file_path=name, content=f"text of {name}\n") for name in ("one", "two")]
    model.script(apart(1), "Merged.")
    model.script(*writes, "Done.", when="job-1")
    terminal = ciri.terminal("do", "go")
    terminal.expect("approve")
    assert "+text of one" in terminal.text and "+text of two" in terminal.text
    assert not (ciri.project / "one").exists()
    terminal.send("y\r")
    assert (terminal.wait(), (ciri.project / "two").exists()) == (0, True)


def test_work_that_was_refused_is_kept_to_be_seen_and_applied(ciri, model, do):
    model.script(call("write_file", file_path="new.txt", content="kept\n"), "Done.", when="job-1")
    result = do(apart(1), flags=())
    assert (result["changed"], result["unapproved"]) == ([], ["write_file(new.txt)"])
    assert "was not merged" in model.requests[-1].last and "ciri apply t1" in model.requests[-1].last
    assert "+kept" in ciri("diff", "t1").stdout
    assert (ciri("apply", "t1").code, (ciri.project / "new.txt").read_text()) == (0, "kept\n")
    assert ciri("apply", "t1").code == 2
    assert (ciri("undo").code, (ciri.project / "new.txt").exists()) == (0, False)


def test_a_deny_rule_holds_in_the_worktree_and_for_the_merge(ciri, model, do):
    ciri.settings(permissions={"deny": ["write_file(locked/**)"]})
    script = call(
        "execute_script", script_content="import os; os.mkdir('locked'); open('locked/b', 'w'); open('c', 'w')"
    )
    model.script(call("write_file", file_path="locked/a", content=""), script, "Done.", when="job-1")
    result = do(apart(1))
    assert (result["changed"], result["refused"]) == ([], ["write_file(locked/a)", "write_file(locked/b)"])


def test_after_a_conflict_nothing_is_applied_and_the_child_can_be_sent_back(ciri, model, do):
    file = ciri.write("a.txt", LINES)

    def meanwhile(request):
        file.write_text(LINES.replace("line 3\n", "the user's\n"))
        return "Done."

    def send_back(request):
        assert "conflicts with other changes to a.txt" in request.last and not (ciri.project / "other").exists()
        assert ciri("apply", "t1").code == 1
        return call("message_task", task_id="t1", message="resolve it")

    model.script(edit("line 3\n", "the child's\n"), run("touch other"), meanwhile, when="job-1")
    model.script(run("cat a.txt"), run("sed -i '/^[<=>]\\{7\\}/d' a.txt"), "Resolved.", when="resolve it")

    result = do(apart(1), send_back)

    assert any("<<<<<<< " in request.last for request in model.requests)
    assert (result["failed"], file.read_text()) == (0, LINES.replace("line 3\n", "the user's\nthe child's\n"))
    assert (ciri.project / "other").exists()


def test_descendants_share_the_copy_and_may_have_their_own(ciri, model, do):
    ciri.subagent("boss", isolation="worktree", tools=["task", "ls"])
    plain = call("task", subagent_type="general", description="job-1")

    def before_the_merge(request):
        assert sorted(path.name for path in ciri.project.iterdir()) == [".ciri"]
        return "Done."

    model.script(plain, apart(2), before_the_merge, when="job-boss")
    model.script(run("touch one"), "Done.", when="job-1")
    model.script(run("cp one two"), "Done.", when="job-2")
    result = do(call("task", subagent_type="boss", description="job-boss"))
    assert [text.splitlines()[2] for text in model.requests[-2].results] == ["changed: one", "changed: two"]
    assert result["changed"] == ["one", "two"]


def test_a_failing_check_sends_the_agent_back_until_it_passes(ciri, model):
    model.script("Done, really.", call("write_file", file_path="report.md", content="x"), "Done now.")
    check = "test -f report.md || { echo no report; exit 1; }"
    run = ciri("do", "--allow", "write_file", "--check", check, "go")
    assert (run.code, run.stdout, "no report" in model.requests[1].last) == (0, "Done now.\n", True)
    assert "check: passed" in run.stderr


def test_after_three_more_tries_the_task_has_failed_and_is_not_merged(ciri, model, do):
    model.script(run("touch half"), lambda request: "Done.", when="job-1")
    result = do(apart(1, check="test -f whole"))
    assert sum("You are not done" in request.last for request in model.requests) == 3
    assert (result["failed"], result["changed"], (ciri.project / "half").exists()) == (1, [], False)
    assert "check: failed (t1: test -f whole)" in model.requests[-1].last


@pytest.mark.parametrize("flags", [[], ["--agent", "checked"]])
def test_only_the_users_own_check_runs_unasked(ciri, model, flags):
    ciri.subagent("checked", check="touch from-the-file")
    model.script("Done.")
    run = ciri("do", "--check", "touch from-the-flag", *flags, "go")
    assert not (ciri.project / "from-the-file").exists()
    assert (run.code, (ciri.project / "from-the-flag").exists()) == ((1, False) if flags else (0, True))
