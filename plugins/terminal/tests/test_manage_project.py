import subprocess

from prompt_toolkit.history import FileHistory

from ciri_core.testing import call


def test_threads_are_listed_drawn_opened_and_deleted(ciri, model):
    model.script(call("task", subagent_type="coordinator", description="plan it", name="the \x1b[2Jplan"), "done")
    model.script(call("task", subagent_type="explore", description="look around"), "planned", when="plan it")
    model.script("saw nothing", when="look around")
    thread = ciri("do", "--json", "first request").result["thread"]

    (listed,) = ciri("threads", "list", "--json").json
    assert (listed["id"], listed["title"], listed["status"]) == (thread, "first request", "completed")
    tree = ciri("threads", "show").stdout
    assert "└─ ✓ t1 the \\x1b[2Jplan (coordinator) · completed" in tree
    assert "\n   └─ ✓ t2 explore · completed" in tree and "tokens · cost unknown" in tree
    assert ciri("threads", "show", thread[:4], "t2").stdout == "user:\n  look around\n\nassistant:\n  saw nothing\n"
    assert ciri("threads", "show", thread, "t9").code == 2

    assert ciri("threads", "delete", thread).code == 0
    assert ciri("threads", "--json").json == []
    assert b"saw nothing" not in b"".join(file.read_bytes() for file in ciri.core.glob("journal.db*"))


def test_undo_goes_back_a_request_at_a_time_across_threads(ciri, model):
    file = ciri.write("a.txt", "zero")
    for text in ("one", "two"):
        model.script(call("write_file", file_path="a.txt", content=text), "done", when=f"write {text}")
        ciri("do", "--yes", f"write {text}")

    assert "Taken back:\n  a.txt" in ciri("undo").stdout
    assert file.read_text() == "one"
    ciri("undo")
    assert (file.read_text(), ciri("undo").stdout) == ("zero", "There is nothing to undo.\n")


def test_trust_shows_what_it_grants_and_can_be_revoked(ciri, model):
    ciri.write(".ciri/settings.json", {"permissions": {"allow": ["write_file"]}})
    model.script(call("write_file", file_path="a.txt", content="a"), "done")
    assert ciri("do", "go").code == 4
    assert '"write_file"' in ciri("trust").stdout
    assert ciri("do", "go").code == 0
    ciri("trust", "--revoke")
    assert ciri("do", "go").code == 4


def test_doctor_names_each_fault_with_its_remedy(ciri):
    assert ciri("doctor").code == 0
    ciri.write(".ciri/subagents/broken.yaml", "name: [")
    ciri.plugin("sick", "import nothing_here")
    run = ciri("doctor", "--json", env={"OPENAI_API_KEY": None, "OPENAI_BASE_URL": None, "CIRI_MODEL": None})
    failed = {finding["name"]: finding["remedy"] for finding in run.json if finding["status"] == "failed"}
    assert (run.code, set(failed)) == (1, {"plugins", "subagents", "model"})
    assert all(failed.values())

    ciri.settings(mode="yolo")
    assert "settings.json: mode:" in ciri("doctor").stdout


def test_bash_completes_commands_and_subagents(ciri):
    script = """
        eval "$(ciri completion bash)"
        try() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); COMPREPLY=(); _ciri_completion ciri; echo $COMPREPLY; }
        try ciri thr
        try ciri do --agent expl
        try ciri agents show coo
    """
    run = subprocess.run(["bash", "-c", script], env=ciri.env, cwd=ciri.project, capture_output=True, text=True)
    assert run.stdout.split() == ["threads", "explore", "coordinator"]


def test_deleting_a_thread_removes_its_lines_from_a_history_that_names_no_threads(ciri, model):
    model.script(lambda _: "Done.")
    history, threads = FileHistory(ciri.core / "history"), {}
    for name, lines in {
        "kept": ["run the tests", "plan the picnic"],
        "gone": ["run the tests", "@subagents:explore - find Quillon's\n+ salary"],
    }.items():
        for line in lines:
            history.store_string(line)
            threads[name] = ciri("do", "--json", line, *["--continue"] * (name in threads)).result["thread"]
    scripted = ciri("do", "--json", "plan the picnic").result["thread"]
    before = (ciri.core / "history").read_text()

    assert ciri("threads", "delete", scripted, threads["gone"]).code == 0
    assert list(history.load_history_strings()) == ["plan the picnic", "run the tests"]
    assert before.startswith((ciri.core / "history").read_text())
    assert not [file for file in ciri.core.rglob("*") if file.is_file() and b"Quillon" in file.read_bytes()]
