"""What an earlier release stored opens whole. The files and digests here were written by it: never regenerate them."""

import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

from ciri_core.testing import call


def restore(ciri, name):
    dump = Path(__file__).with_name(name).read_text()
    with closing(sqlite3.connect(ciri.core / "journal.db")) as journal:
        journal.executescript(dump.replace("{project}", str(ciri.project)))


def test_a_thread_that_was_killed_three_levels_down_resumes(ciri, model):
    restore(ciri, "journal-format-1.sql")
    model.script(lambda request: f"got {len(request.results)} results")

    result = ciri("resume", "--json").result

    assert (result["status"], result["changed"]) == ("completed", ["d.txt"])
    assert [(task["id"], task["parent"], task["status"]) for task in result["tasks"]] == [
        ("t1", "main", "completed"),
        ("t2", "t1", "completed"),
        ("t3", "t1", "completed"),
        ("t4", "t2", "completed"),
    ]


def test_a_thread_at_its_limit_resumes_in_its_folder_and_is_undone_with_what_it_did_since(ciri, model):
    restore(ciri, "journal-format-1-at-a-limit.sql")
    notes = ciri.write("part/notes.txt", "new\n")
    ciri.write(ciri.core / "undo/f1107fc3a83d" / hashlib.sha256(b"old\n").hexdigest(), "old\n")
    model.script(lambda request: "Done.")
    model.script(call("write_file", file_path="more.txt", content="more"), "Wrote.", when="job-A")

    result = ciri("resume", "--yes", "--json", "--token-budget", 10**6).result
    assert (result["status"], result["changed"]) == ("completed", ["part/notes.txt", "part/more.txt"])

    assert ciri("undo").code == 0
    assert (notes.read_text(), (ciri.project / "part/more.txt").exists()) == ("old\n", False)


def test_stored_trust_holds_for_what_the_user_saw_and_not_for_a_model(ciri):
    settings = {
        "mode": "workspace",
        "permissions": {"allow": ["execute(make)"], "deny": ["web_fetch"]},
        "subagent": {"max_depth": 9, "max_parallel": 2},
        "mcpServers": {"off": {"command": "false", "disabled": True}},
    }
    ciri.write(".ciri/settings.json", settings)
    ciri.write(".mcp.json", '{"mcpServers": {}}')
    ciri.write(".ciri/.env", "A=b\n")
    ciri.write(".ciri/toolkits/wiki/README.md", "wiki")
    trusted = {
        "settings.json": ["dec346512ab83eccaedae5937943decac85d25bfb5e535d6ba39c44501b217b2"],
        ".env": ["d9366f039bc5f9b6f87ef4a9e13d3702f0a724edeb9f711b14a2e3a4d3ce2012"],
        ".mcp.json": ["dbb745ad137a7e1ceb9cf1932b00395b81c26562b080c07fd011376a598a1a97"],
        "toolkits/wiki": ["d271c6200619de970d47dd69537ea5551b30deac5688e31309a3245ce38eddd4"],
    }
    name = hashlib.sha256(bytes(ciri.project)).hexdigest()[:24]
    ciri.write(ciri.core / f"projects/{name}.json", json.dumps({"format": 1, "trusted": trusted}))
    assert ciri("trust").stdout.startswith("Nothing in")

    ciri.write(".ciri/settings.json", {**settings, "model": "other/model"})
    assert "The mode is workspace" in ciri(input="/mode\n").stdout
    assert "other/model" not in ciri("doctor", env={"CIRI_MODEL": None}).stdout
