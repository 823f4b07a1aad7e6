import json
import random
import signal
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from ciri_core.testing import Say, call, wait_until

# Dies by SIGKILL just before the journal's Nth statement, so that every gap between two writes can be hit.
KILLER = """
import itertools, os, signal, sqlite3

statements, connect = itertools.count(1), sqlite3.connect

def count(statement):
    if statement.startswith(("INSERT", "COMMIT")) and next(statements) == int(os.environ.get("KILL_AT", 0)):
        os.kill(os.getpid(), signal.SIGKILL)

def traced(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.set_trace_callback(count)
    return connection

sqlite3.connect = traced
"""
# The request is committed by the fourth statement, and the shortest run has a little over this many.
FIRST_AFTER_THE_REQUEST, STATEMENTS = 5, 105


def task(agent, description, **more):
    return call("task", subagent_type=agent, description=description, **more)


def log(word):
    return call("execute", command=f"echo {word} >> log")


def answering(name, *children):
    """Once every child's answer has come, repeats them all inside its own."""

    def reply(request):
        told = "\n".join([*request.results, *request.texts("user")])
        answers = [line for line in told.splitlines() if line.startswith(tuple(f"{child}(" for child in children))]
        return f"{name}({' '.join(sorted(answers))})" if len(answers) >= len(children) else "Waiting."

    return reply


def script_three_levels(model):
    model.script([log("main"), task("coordinator", "job-A")], answering("main", "A"))
    model.script(
        [task("coordinator", "job-B"), task("general", "job-C", run_in_background=True)],
        answering("A", "B", "C"),
        when="job-A",
    )
    model.script([task("general", "job-D"), log("B")], answering("B", "D"), when="job-B")
    model.script(log("C"), "C()", when="job-C")
    model.script(log("D"), call("write_file", file_path="d.txt", content="d"), "D()", when="job-D")


def journalled_replies(ciri):
    with closing(sqlite3.connect(ciri.core / "journal.db")) as journal:
        rows = journal.execute("SELECT data FROM entries WHERE kind = 'message'").fetchall()
    return sum(json.loads(data)["message"]["role"] == "assistant" for (data,) in rows)


@pytest.mark.parametrize("point", sorted(random.Random(1).sample(range(FIRST_AFTER_THE_REQUEST, STATEMENTS), 24)))
def test_a_killed_run_resumes_to_the_same_answer_and_repeats_nothing(ciri, model, point):
    ciri.plugin("killer", KILLER)
    script_three_levels(model)
    assert ciri("do", "--yes", "go", env={"KILL_AT": str(point)}).code == -signal.SIGKILL
    replies_before = journalled_replies(ciri)

    resumed = ciri("resume", "--yes", "--json", env={"OPENAI_API_KEY": "sk-second-run"})

    assert (resumed.code, resumed.result["text"]) == (0, "main(A(B(D()) C()))")
    assert sorted(task["status"] for task in resumed.result["tasks"]) == ["completed"] * 4
    calls_after = sum("second-run" in request.headers["authorization"] for request in model.requests)
    assert calls_after == journalled_replies(ciri) - replies_before
    runs = Counter((ciri.project / "log").read_text().split())
    assert max(runs.values()) == 1
    # A command may be missing only if its own call was answered with the notice.
    for word in {"main", "B", "C", "D"} - set(runs):
        assert "may be partial" in result_of(model, f"echo {word} >>")


def result_of(model, command):
    messages = [message for request in model.requests for message in request.messages]
    calls = (call for message in messages for call in message.get("tool_calls", ()))
    ids = {call["id"] for call in calls if command in call["function"]["arguments"]}
    return next(message["content"] for message in messages if message.get("tool_call_id") in ids)


def script_a_sleeping_grandchild(model, sleeper):
    model.script(task("coordinator", "job-A"), "done")
    model.script(task("general", "job-B"), "A done", when="job-A")
    model.script(call("execute", command=f"echo started >> log; {sleeper.command}; true"), "B done", when="job-B")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_running_command_dies_with_ciri_and_is_not_run_again(ciri, model, sleeper, stop):
    script_a_sleeping_grandchild(model, sleeper)
    process = ciri.start("do", "--yes", "go")
    wait_until(sleeper.running)

    process.send_signal(stop)

    assert process.wait(30) == (-stop if stop == signal.SIGKILL else 130)
    wait_until(lambda: not sleeper.running(), timeout=10)
    assert len(model.requests) == 3
    assert ciri("resume", "--yes").stdout == "done\n"
    assert "effects may be partial" in model.requests[3].last
    assert (len(model.requests), (ciri.project / "log").read_text()) == (6, "started\n")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
def test_an_interrupted_thread_takes_a_new_request(ciri, model, sleeper, stop):
    script_a_sleeping_grandchild(model, sleeper)
    model.script("fresh answer", when="something else")
    process = ciri.start("do", "--yes", "go")
    wait_until(sleeper.running)
    process.send_signal(stop)
    process.wait(30)

    run = ciri("do", "--continue", "--json", "something else")

    assert (run.result["text"], run.result["tasks"]) == ("fresh answer", [])
    assert model.requests[-1].results[0].startswith("task_id: t1\nstatus: stopped\nreason: interrupted\n")


def test_a_limited_request_is_finished_by_resume_under_this_runs_permissions(ciri, model):
    model.script(Say(calls=[call("ls")], tokens=(9000, 200)), call("write_file", file_path="a", content="a"), "done")
    assert ciri("do", "--yes", "--token-budget", 15_000, "go").code == 3
    resumed = ciri("resume", "--json")
    assert (resumed.code, resumed.result["text"], resumed.result["changed"]) == (4, "done", [])


def test_a_named_subagent_at_its_limit_is_finished_by_resume(ciri, model):
    ciri.subagent("slow", max_steps=2)
    model.script(call("ls"), call("ls"), "listed")
    assert ciri("do", "--agent", "slow", "go").code == 3
    assert ciri("resume").stdout == "listed\n"
    assert [request.system.startswith("You are slow.") for request in model.requests] == [True] * 3


def test_a_budget_survives_a_crash(ciri, model, sleeper):
    model.script(Say(calls=[call("execute", command=sleeper.command)], tokens=(9000, 200)))
    process = ciri.start("do", "--yes", "--token-budget", 15_000, "go")
    wait_until(sleeper.running)
    process.kill()
    process.wait()
    assert (ciri("resume", "--yes").code, len(model.requests)) == (3, 1)


def test_the_main_agent_checks_and_stops_a_command_that_a_finished_child_left(ciri, model, sleeper):
    def once_it_runs(step):
        return lambda request: wait_until(sleeper.running) and step

    model.script(
        task("general", "job-A"),
        once_it_runs(call("check_background", task_id="c1")),
        call("stop_task", task_id="c1"),
        lambda request: "still there" if sleeper.running() else "gone",
    )
    server = call("execute", command=f"echo listening; {sleeper.command}", run_in_background=True)
    model.script(server, "It is up.", when="job-A")
    assert ciri("do", "--yes", "go").stdout == "gone\n"
    receipt, checked, stopped = model.requests[-1].results
    assert "background: c1" in receipt
    assert "status: running" in checked and "listening" in checked
    assert "status: stopped" in stopped
