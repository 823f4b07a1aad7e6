import asyncio

import pytest

from ciri_core import App, Decision, Thread, hookimpl, tool
from ciri_core.testing import call
from ciri_harness import Skill, check_skill, check_subagent, drafts


def _installing(context, kind, name, scope):
    return drafts.locate(context, kind, name).actions(scope)


@tool(effects=("write",), actions=_installing)
async def install_draft(context, kind: drafts.Kind, name: str, scope: drafts.Scope = "project") -> str:
    """Installs."""
    return f"Installed {drafts.locate(context, kind, name).install(context, scope)}"


class Builder:
    """The plugin, and a user who approves."""

    def __init__(self, model):
        self.model, self.previews, self.meanwhile = model, [], lambda: None

    @hookimpl
    def ciri_tools(self):
        return install_draft

    async def decide(self, approval):
        self.previews.append(approval.preview)
        self.meanwhile()
        return Decision("approve")

    def install(self, kind, name, **more):
        async def work():
            async with Thread(App(plugins={"builder": self}), user=self) as thread:
                self.thread_id = (await thread.run("Go")).thread

        self.model.script(call("install_draft", kind=kind, name=name, **more), "Done.")
        asyncio.run(work())
        return self.model.requests[-1].last


@pytest.fixture
def builder(app, model):
    return Builder(model)


def tree(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_an_install_asks_once_replaces_the_old_version_whole_and_can_be_undone(ciri, app, builder):
    old = {"SKILL.md": "old", "gone/notes.md": "stale", "scripts": "was a file"}
    new = {"SKILL.md": "new", "scripts/run.sh": "echo"}
    for folder, files in ((".ciri/skills/a", old), (".ciri/drafts/skills/a", new)):
        for name, text in files.items():
            ciri.write(f"{folder}/{name}", text)
    (ciri.project / ".ciri/drafts/skills/a/scripts/run.sh").chmod(0o755)
    ciri.write(".ciri/drafts/skills/a/__pycache__/x.pyc", "cache")
    installed = ciri.project / ".ciri/skills/a"

    assert builder.install("skills", "a") == f"Installed {installed}"
    [preview] = builder.previews
    assert all(text in preview for text in ("Replace the skill a", "-old\n+new", "notes.md\n(removed)", "+echo"))
    assert tree(installed) == new
    assert (installed / "scripts/run.sh").stat().st_mode & 0o100
    assert not (installed / "gone").exists()
    assert not (ciri.project / ".ciri/drafts/skills/a").exists()

    Thread(app, builder.thread_id).undo()
    assert tree(installed) == old


def test_a_subagent_replaces_its_older_file_of_any_suffix_in_the_core(ciri, builder):
    ciri.write(ciri.core / "subagents/a.json", "old")
    ciri.write(ciri.core / "subagents/ab.json", "other")
    draft = ciri.write(".ciri/drafts/subagents/a.yaml", "new")
    builder.install("subagents", "a", scope="core")
    assert tree(ciri.core / "subagents") == {"a.yaml": "new", "ab.json": "other"}
    assert not draft.exists()


def test_of_two_drafts_of_a_subagent_one_is_withdrawn_by_emptying_it(ciri, builder):
    ciri.write(".ciri/drafts/subagents/a.yaml", "new")
    ciri.write(".ciri/drafts/subagents/a.json", "abandoned")
    assert "a.json, a.yaml. Empty all but one" in builder.install("subagents", "a")
    ciri.write(".ciri/drafts/subagents/a.json", "")
    builder.install("subagents", "a")
    assert tree(ciri.project / ".ciri/subagents") == {"a.yaml": "new"}


def test_a_toolkits_secrets_are_never_shown_and_survive_a_new_version(ciri, builder):
    ciri.write(".ciri/drafts/toolkits/a/.env", "TOKEN=hunter2")
    for version in ("one", "two"):
        ciri.write(".ciri/drafts/toolkits/a/main.py", version)
        builder.install("toolkits", "a")
        assert tree(ciri.project / ".ciri/toolkits/a") == {"main.py": version, ".env": "TOKEN=hunter2"}
    assert (ciri.project / ".ciri/toolkits/a/.env").stat().st_mode & 0o777 == 0o600
    assert "hunter2" not in "".join(builder.previews)


def test_a_draft_that_changes_after_the_question_is_not_installed(ciri, builder):
    draft = ciri.write(".ciri/drafts/skills/a/SKILL.md", "shown")
    builder.meanwhile = lambda: draft.write_text("swapped")
    assert "changed after the install began" in builder.install("skills", "a")
    assert not (ciri.project / ".ciri/skills").exists()


@pytest.mark.parametrize("place", ["drafts/skills/a/notes.md", "drafts/skills/a/sub", "skills/a/notes.md", "skills"])
def test_links_are_refused_and_what_they_lead_to_is_untouched(ciri, builder, place):
    private = ciri.write(ciri.home / "private/notes.md", "hunter2")
    ciri.write(".ciri/drafts/skills/a/SKILL.md", "new")
    link = ciri.project / ".ciri" / place
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(private if link.suffix else private.parent)
    assert "is a link" in builder.install("skills", "a")
    assert (builder.previews, tree(private.parent)) == ([], {"notes.md": "hunter2"})


@pytest.mark.parametrize(("name", "said"), [("../a", "A name has"), ("a__b", "A name has"), ("a", "no draft at")])
def test_a_wrong_name_is_explained(builder, name, said):
    assert said in builder.install("skills", name)


def test_a_draft_is_checked_where_it_lies(ciri, app, skill):
    path = ciri.write(".ciri/drafts/subagents/a.yaml", "name: a\ndescription: b")
    agent, [problem] = check_subagent(app, path)
    assert (agent, problem.cause) == (None, "`system_prompt` is missing. Add it")
    path.write_text("name: a\ndescription: b\nsystem_prompt: c")
    assert check_subagent(app, path)[0].system_prompt == "c"
    assert isinstance(check_skill(app, skill("a", folder=".ciri/drafts/skills")), Skill)
    assert "`description` is missing" in check_skill(app, skill("b", "", folder=".ciri/drafts/skills")).cause
