"""Questions wait, hold up nothing else, and an approval is of exactly what was shown."""

import re

from ciri_core.testing import call, wait_until


def number(request):
    return int(re.search(r"job-(\d+)", request.first)[1])


def writing(request):
    """Even items write a file."""
    if request.results or number(request) % 2:
        return request.last if request.results else "Nothing to do."
    return call("write_file", file_path=f"f{number(request)}", content="new\n")


def test_items_wait_while_the_others_go_on_and_a_resume_takes_up_the_answers(ciri, model, batch, rows, inbox):
    model.script(writing)
    run = batch("--jobs", "1", count=5)
    assert (run.code, rows("status")) == (4, ["waiting", "completed"] * 2 + ["waiting"])
    assert "3 items wait" in run.stderr and "ciri batch resume" in run.stderr
    first, second, third = inbox()
    assert ("+new" in first["preview"], first["group"]) == (True, third["group"])
    assert ciri("inbox").stdout.count("│ +new") == 3

    assert (ciri("inbox", "approve", first["id"]).code, ciri("inbox", "reject", second["id"], "not", "so").code) == (
        0,
        0,
    )
    assert ciri("inbox", "approve", second["id"]).code == 2
    assert (ciri("batch", "resume").code, rows("status")) == (4, ["completed"] * 4 + ["waiting"])
    assert ([path.name for path in ciri.project.glob("f?")], "not so" in rows("answer")[2]) == (["f0"], True)
    assert ([each["id"] for each in inbox()], len(model.requests)) == ([third["id"]], 7)


def test_a_running_batch_takes_up_an_answer(ciri, model, batch, inbox):
    made = ciri.project / "f0"
    model.script(lambda request: (wait_until(made.exists, 60), "Done.")[1] if number(request) else writing(request))
    process = batch(count=2, start=True)
    wait_until(inbox, 60)
    ciri("inbox", "approve", inbox()[0]["id"])
    assert process.wait(60) == 0


def test_a_file_that_changed_since_its_diff_was_shown_is_asked_about_again(ciri, model, batch, inbox):
    model.script(writing)
    batch(count=1)
    ciri("inbox", "approve", (shown := inbox()[0])["id"])
    mine = ciri.write("f0", "mine\n")
    assert (ciri("batch", "resume").code, mine.read_text()) == (4, "mine\n")
    (again,) = inbox()
    assert again["id"] != shown["id"] and "-mine" in again["preview"]


def test_an_approval_is_for_one_call_and_always_is_for_every_item(ciri, model, batch, inbox):
    command = call("execute", command="echo x >> log")
    model.script(command, command, "Done.")
    batch()
    ciri("inbox", "approve", inbox()[0]["id"])
    assert (ciri("batch", "resume").code, (ciri.project / "log").read_text(), len(inbox())) == (4, "x\n", 3)
    ciri("inbox", "approve", inbox()[0]["id"], "--always")
    assert (inbox(), ciri("batch", "resume").code, (ciri.project / "log").read_text()) == ([], 0, "x\n" * 6)


def test_a_groups_id_covers_only_the_questions_that_it_was_shown_with(ciri, model, batch, inbox):
    model.script(writing)
    batch("--first", "3", "--jobs", "1", count=5)
    ciri("inbox", "approve", inbox()[-1]["group"])
    assert (ciri("batch", "resume").code, [each["name"] for each in inbox()]) == (4, ["4"])


def test_a_check_and_a_merge_wait_in_turn(ciri, model, inbox):
    ciri.subagent("apart", isolation="worktree", check="test -f f0", interrupt_on={"execute": True})
    model.script(writing)
    assert ciri("do", "--park", "--agent", "apart", "job-0").code == 4
    for tool, code in (("execute", 4), ("write_file", 0)):
        (question,) = inbox()
        assert (question["tool"], ciri("inbox", "approve", question["id"]).code, ciri("resume").code) == (tool, 0, code)
    assert ((ciri.project / "f0").read_text(), len(model.requests)) == ("new\n", 2)


def test_a_parked_request_does_all_that_needs_no_answer(ciri, model, inbox):
    children = [
        call("task", subagent_type="general", description=f"job-{n}", run_in_background=n > 1) for n in range(4)
    ]
    model.script([call("follow_up_with_human", queries=["Which year?"]), *children], lambda r: r.results[0])
    model.script(writing, when="job-")

    result = ciri("do", "--park", "--json", "go").result

    assert (result["status"], [task["status"] for task in result["tasks"]]) == ("waiting", ["waiting", "completed"] * 2)
    question, *approvals = inbox()
    assert (question["text"], ciri("inbox", "approve", question["id"]).code) == ("Which year?", 2)
    ciri("inbox", "answer", question["id"], "The", "next")
    ciri("inbox", "approve", approvals[0]["id"])
    assert (ciri("resume").code, len(inbox())) == (4, 1)
    run = ciri("resume", "--yes")
    assert (run.code, run.stdout, inbox()) == (0, "Q: Which year?\nA: The next\n", [])


def test_a_secret_in_an_answer_does_not_reach_the_journal(ciri, model, inbox):
    ciri.write(".env", "DB_PASSWORD=correct-horse-battery\n")
    model.script(call("follow_up_with_human", queries=["Which login?"]), lambda request: request.last)
    ciri("do", "--park", "go")
    ciri("inbox", "answer", inbox()[0]["id"], "Use correct-horse-battery")
    assert ciri("resume").stdout.endswith("A: Use [secret]\n")
    assert not any(b"correct-horse" in file.read_bytes() for file in ciri.core.glob("journal.db*"))


def test_a_new_request_drops_the_questions_of_the_last(ciri, model, inbox):
    model.script(writing), model.script("Fine.", when="never mind")
    ciri("do", "--park", "job-0")
    assert (len(inbox()), ciri("do", "--continue", "never mind").code, inbox()) == (1, 0, [])


def test_at_a_terminal_the_user_is_asked_while_the_others_go_on(ciri, model, inbox):
    ciri.write("items.csv", "n\n0\n1\n2\n")
    model.script(writing)
    terminal = ciri.terminal("batch", "run", "job-{{n}}", "--items", "items.csv", "--jobs", "1", "--out", "out.csv")
    terminal.expect("+++ f0")
    terminal.expect("1/3 done · 0 failed · 2 waiting")
    ciri("inbox", "reject", inbox()[0]["id"])
    terminal.expect("+++ f2")
    terminal.send("y\r")
    assert (terminal.wait(), [path.name for path in ciri.project.glob("f?")]) == (0, ["f2"])
