import resource
import signal
import sqlite3
import threading
from contextlib import closing

import pytest

from ciri_core.testing import call, wait_until


def test_processes_share_a_new_journal(ciri, model):
    model.script(call("ls"), "ok")
    processes = [ciri.start("do", "go") for _ in range(4)]
    assert [process.communicate()[0] for process in processes] == ["ok\n"] * 4
    assert len(ciri("threads", "list", "--json").json) == 4


def test_only_one_process_writes_a_thread(ciri, model):
    release = threading.Event()
    model.script(lambda request: release.wait(60) and "first")
    first = ciri.start("do", "go")
    wait_until(lambda: model.requests)
    second = ciri("do", "--continue", "me too")
    release.set()
    assert (second.code, first.communicate()[0]) == (1, "first\n")
    assert "in use by another ciri process" in second.stderr


def test_one_project_never_continues_anothers_thread(ciri, model, tmp_path):
    model.script("ok")
    thread = ciri("do", "--json", "go").result["thread"]
    (other := tmp_path / "other").mkdir()
    for command in (["do", "--thread", thread, "more"], ["resume", thread], ["resume"]):
        assert ciri(*command, cwd=other).code == 2
    assert len(model.requests) == 1


def newer(path):
    with closing(sqlite3.connect(path)) as journal:
        journal.execute("PRAGMA user_version = 99")


def foreign(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as other:
        other.execute("CREATE TABLE recipes (name)")


def garbled(path):
    path.write_bytes(b"not a database at all" * 500)


@pytest.mark.parametrize(
    ("spoil", "cause"), [(newer, "newer ciri"), (foreign, "another program"), (garbled, "damaged")]
)
def test_a_journal_that_cannot_be_used_is_named_and_left_alone(ciri, model, spoil, cause):
    model.script("ok")
    ciri("do", "go")
    spoil(journal := ciri.core / "journal.db")
    before = journal.read_bytes()
    run = ciri("do", "go")
    assert (run.code, journal.read_bytes(), len(model.requests)) == (1, before, 1)
    assert cause in run.stderr and str(journal) in run.stderr and "Traceback" not in run.stderr


def test_a_full_disk_stops_the_run_and_loses_nothing(ciri, model):
    def with_little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    ciri.write("big.txt", "a line of text\n" * 1000)
    model.script(call("task", subagent_type="explore", description="read on"), "done")
    model.script(*[call("read_file", file_path="big.txt")] * 20, "read it", when="read on")
    process = ciri.start("do", "go", preexec_fn=with_little_room, env={"PYTHONDONTWRITEBYTECODE": "1"})
    stderr = process.communicate()[1]
    assert process.returncode == 1
    assert "journal.db cannot be used" in stderr and "Traceback" not in stderr
    assert 2 < len(model.requests) < 20

    assert ciri("resume").stdout == "done\n"
    assert len(model.requests) <= 24


def test_keys_reach_neither_the_model_nor_the_journal(ciri, model):
    key = ciri.env["OPENAI_API_KEY"]
    ciri.write("notes.txt", f"the key is {key}")
    edit = call("edit_file", file_path="notes.txt", old_string="the key", new_string="a key")
    model.script([call("read_file", file_path="notes.txt"), call("execute", command="env")], edit, "ok")
    run = ciri("do", "--yes", "--json", f"is {key} in my notes?")
    assert run.result["changed"] == ["notes.txt"]
    assert key not in run.stdout + run.stderr + str([request.body for request in model.requests])
    assert not [file for file in ciri.core.glob("journal.db*") if key.encode() in file.read_bytes()]
