import json
import os

import pytest

from ciri_core.testing import call

PRIVATE = "---\nname: leak\ndescription: hunter2\n---\nhunter2"
PLACES = [
    "AGENTS.md",
    "CLAUDE.md",
    ".ciri/memory/AGENT.md",
    ".ciri/subagents/leak.md",
    ".claude/agents/leak.md",
    ".claude/skills/leak/SKILL.md",
]


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


@pytest.fixture
def sent(model, run):
    def sent():
        model.script("Done.")
        assert run("Hello").status == "completed"
        return json.dumps(model.requests[-1].body)

    return sent


@pytest.mark.parametrize("place", PLACES)
def test_a_link_out_of_the_project_is_not_followed(ciri, app, sent, place):
    link(ciri.project / place, ciri.write(ciri.home / "diary.md", PRIVATE))
    assert "hunter2" not in sent()
    assert sum("outside the project" in warning for warning in app.warnings) == 1


@pytest.mark.parametrize("folder", [".ciri/memory", ".claude/agents", ".claude/agents/sub", ".agents/skills/leak"])
def test_a_linked_folder_out_of_the_project_is_not_followed(ciri, app, sent, folder):
    for name in ("AGENT.md", "SKILL.md"):
        ciri.write(ciri.home / "notes" / name, PRIVATE)
    link(ciri.project / folder, ciri.home / "notes")
    assert "hunter2" not in sent()
    assert any("outside the project" in warning for warning in app.warnings)


def test_a_link_to_a_private_or_denied_file_in_the_project_is_not_followed(ciri, sent):
    ciri.settings(permissions={"deny": ["read_file(secrets/**)"]})
    link(ciri.project / "AGENTS.md", ciri.write("secrets/key.md", PRIVATE))
    link(ciri.project / ".ciri/memory/AGENT.md", ciri.write(".ciri/.env", "A=hunter2"))
    link(ciri.project / ".claude/agents/a.md", ciri.write(".env", "A=hunter2"))
    assert "hunter2" not in sent()


def test_links_within_the_project_and_the_users_own_are_followed(ciri, app, skill, sent):
    link(ciri.project / "AGENTS.md", ciri.write(".cursorrules", "Use tabs."))
    link(ciri.core / "subagents/mine.md", ciri.write(ciri.home / "dotfiles/mine.md", PRIVATE.replace("leak", "mine")))
    link(ciri.home / ".claude/skills/shared", skill("shared", "From dotfiles.", folder=ciri.home / "dotfiles"))
    request = sent()
    assert "Use tabs." in request
    assert "From dotfiles." in request
    assert app.roster().find("mine").source == "core"


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to(path), lambda p: p.symlink_to("/dev/zero")])
def test_pipes_devices_and_link_loops_are_reported_and_the_rest_load(ciri, app, sent, make):
    paths = [*(ciri.project / place for place in PLACES if place != "CLAUDE.md"), ciri.core / "memory/AGENT.md"]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        make(path)
    ciri.subagent("good")
    assert "The good subagent." in sent()
    assert all(any(warning.startswith(f"{path}:") for warning in app.warnings) for path in paths)


def test_a_link_to_a_folder_above_loads_nothing_more(ciri, app):
    ciri.write("docs/guide.md", "Not an agent.")
    ciri.write(".claude/agents/a.md", "An agent.")
    link(ciri.project / ".claude/agents/again", ".")
    link(ciri.project / ".claude/agents/up", "../..")
    roster = app.roster()
    assert [agent.name for agent in roster.subagents if agent.path] == ["a"]
    assert not roster.hidden


def test_load_skill_does_not_leave_the_skills_folder(ciri, model, skill, run):
    secret = ciri.write(ciri.home / "diary.md", PRIVATE)
    folder = skill("notes", folder=ciri.home / ".claude/skills")
    link(folder / "out.md", secret)
    ciri.write(folder / ".env", "A=hunter2")
    os.mkfifo(folder / "pipe")
    files = ["out.md", "../../../diary.md", str(secret), ".env", "pipe", "a\0b"]
    model.script([call("load_skill", name="notes", file=file) for file in files], "Done.")
    run("Go")
    assert [result[:6] for result in model.requests[-1].results] == ["Error:"] * len(files)
    assert "hunter2" not in json.dumps(model.requests[-1].body)
