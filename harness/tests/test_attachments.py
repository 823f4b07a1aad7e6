import json

import pytest
from PIL import Image

from ciri_core import UsageError


@pytest.fixture
def complete(app):
    def complete(kind, typed):
        [mention] = [m for m in app.plugins.collect("ciri_mentions", app=app) if m.kind == kind]
        return [value for value, _ in mention.complete(typed)]

    return complete


def test_files_folders_and_skills_reach_the_subagent_that_takes_the_request(ciri, model, skill):
    ciri.write("my notes.txt", "buy milk")
    for name in ("src/app.py", "src/deep/util.py", "src/app.log"):
        ciri.write(name, "unattached")
    ciri.write(".gitignore", "*.log")
    skill("bread", body="Knead well.")
    ciri.subagent("reader", tools=[])
    model.script("Done.")
    assert ciri("do", '@subagents:reader See @files:"my notes.txt", @folders:src and @skills:bread.').code == 0
    told = model.requests[0].first
    assert all(text in told for text in ("buy milk", "app.py\ndeep/util.py", "Knead well."))
    assert not any(text in told for text in ("app.log", "unattached"))


def test_a_gitignore_above_the_repository_hides_nothing(ciri, model):
    ciri.write("../.gitignore", "*")
    ciri.write(".git/HEAD", "")
    ciri.write("src/app.py", "")
    model.script("Done.")
    ciri("do", "See @folders:src")
    assert "app.py" in model.requests[0].first


@pytest.mark.parametrize("name", ["photo.PNG", "scan.pdf"])
def test_an_image_or_a_scanned_pdf_arrives_as_a_picture(ciri, model, run, name):
    Image.new("RGB", (60, 60), "red").save(ciri.project / name)
    model.script("Red.")
    run(f"What colour is @files:{name}?")
    assert "data:image/" in json.dumps(model.requests[0].messages)


@pytest.mark.parametrize("mention", ["@files:none.txt", "@folders:none", "@folders:a.txt", "@skills:none"])
def test_a_mention_of_nothing_stops_the_request(ciri, model, run, mention):
    ciri.write("a.txt", "")
    with pytest.raises(UsageError, match=f"{mention}: (there is no such|it is a file)"):
        run(f"See {mention}")
    assert model.requests == []


def test_a_large_folder_is_summarised(ciri, model, run):
    for number in range(400):
        ciri.write(f"data/rows/{number}.csv", "")
    ciri.write("data/README", "")
    model.script("Done.")
    run("See @folders:data")
    assert "(401):" in model.requests[0].first
    assert "README\nrows/ (400 files)" in model.requests[0].first


def test_completion_goes_by_folder_then_by_name_and_leaves_out_ignored_files(ciri, complete):
    for name in ("src/login.py", "src/deep/relogin.py", "login.md", "build/login.js", ".github/ci.yml", ".git/HEAD"):
        ciri.write(name, "")
    ciri.write(".gitignore", "build/")
    assert complete("files", "") == ["login.md", "src/", ".github/", ".gitignore"]
    assert complete("files", "src/") == ["src/deep/", "src/login.py"]
    assert complete("files", "LOGIN") == ["login.md", "src/login.py", "src/deep/relogin.py"]
    assert complete("folders", "de") == ["src/deep/"]


def test_completion_reaches_outside_the_project_and_skills(ciri, skill, complete):
    ciri.write(ciri.home / "Documents/lease.pdf", "")
    skill("zesty-bread", "Bakes.")
    assert complete("files", "~/doc") == ["~/Documents/"]
    assert complete("files", "../home/Documents/") == ["../home/Documents/lease.pdf"]
    assert complete("files", "/no/such/") == []
    assert complete("skills", "zes") == ["zesty-bread"]


def test_completion_runs_nothing_that_the_projects_git_settings_name(ciri, complete):
    ciri.write(".git/config", f"[core]\n\tfsmonitor = touch {ciri.project}/ran\n")
    for name in (".git/objects/x", ".git/refs/x", "a.txt"):
        ciri.write(name, "")
    ciri.write(".git/HEAD", "ref: refs/heads/main\n")
    assert complete("files", "a") == ["a.txt"]
    assert not (ciri.project / "ran").exists()


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("my plan.md", r"my\ plan.md,"),
        ("my plan.md", "'my plan.md'."),
        ("Ada's plan", r"'Ada'\''s plan'"),
        ("plan (2)", r"plan\ \(2\)."),
        ("at 9.41\u202fAM.txt", "at\\ 9.41\u202fAM.txt"),
    ],
)
def test_a_file_is_attached_as_a_terminal_writes_it_when_dragged(ciri, model, run, name, written):
    ciri.write(name, "buy milk")
    model.script("Done.")
    run(f"See @files:{written} It's short.")
    assert "buy milk" in model.requests[0].first
