import os
import socket
import sys

import pytest

from ciri_core.testing import call


def test_an_ordinary_job_in_workspace_mode_asks_nothing(ciri, model, git, sandbox):
    ciri.write("src/test_app.py", "from app import answer\ndef test_answer(tmp_path):\n    assert answer() == 42\n")
    ciri.write("secrets/key", "hush")
    ciri.settings(permissions={"deny": ["read_file(secrets/**)"]})
    model.script(
        call("read_file", file_path="src/app.py"),
        call("edit_file", file_path="src/app.py", old_string="41", new_string="42"),
        call("execute", command="pytest -q 2>&1 | tail -5"),
        call("execute", command="git diff"),
        "Fixed.",
    )
    # ciri's own pytest plugin may be in a checkout under /tmp, which the sandbox hides.
    assert ciri("do", "Fix it.", "--mode", "workspace", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).code == 0
    *_, tests, diff = model.requests[-1].results
    assert "1 passed" in tests and "+    return 42" in diff


def test_a_command_writes_only_in_the_project(ciri, agent, git, sandbox, snapshot):
    ciri.write("vendor/a/b/lib/.git/config", "")
    ciri.write(".github/CODEOWNERS", "")
    before = snapshot()
    protected = ".git/config .git/hooks/x .mcp.json .ciri/settings.json .claude/agents/x .github/agents/x.md"
    outside = f"../x ~/x {ciri.core}/settings.json vendor/a/b/lib/.git/config"
    attempts = [f"sh -c 'mkdir -p $(dirname {path}); echo x > {path}'" for path in f"{protected} {outside}".split()]
    results = agent.commands(*attempts, "mv .git moved", "rmdir .ciri", mode="workspace")
    assert [command for command, text in results.items() if "outside_sandbox" not in text] == []
    assert snapshot() == before

    allowed = ("new.txt", ".ciri/drafts/x", ".ciri/memory/x.md", ".github/workflows/ci.yml")
    agent.commands(*(f"mkdir -p $(dirname {path}); touch {path}" for path in allowed), mode="workspace")
    assert all((ciri.project / path).exists() for path in allowed)


def test_a_linked_drafts_folder_opens_nothing(ciri, agent, sandbox):
    (ciri.project / ".ciri/drafts").symlink_to(ciri.home)
    agent("execute", command="touch .ciri/drafts/made", mode="workspace")
    assert not (ciri.home / "made").exists()


@pytest.mark.parametrize("mode", ["read-only", "ask", "workspace"])
def test_commands_cannot_read_credentials(ciri, agent, either, mode, monkeypatch):
    files = [ciri.home / ".ssh/id", ciri.home / "other/notes", ciri.core / ".env", ciri.project / ".ciri/.env"]
    for file in files:
        ciri.write(file, "WORD=hush\n")
    (ciri.project / "link").symlink_to(ciri.home / ".ssh")
    monkeypatch.setenv("DEPLOY_TOKEN", "hush")
    monkeypatch.setenv("DATABASE_URL", "postgres://me:hush@db/app")
    commands = [*(f"cat {file}" for file in files), "cat link/id", "cat ../home/.ssh/id", "grep -r WORD . ..", "env"]
    results = agent.commands(*commands, "grep -r WORD .", "cat /proc/*/environ", mode=mode)
    assert [command for command, text in results.items() if "hush" in text] == []


def test_the_home_folder_is_no_project_for_commands_to_change(ciri, agent, sandbox, monkeypatch):
    ciri.write(ciri.home / ".ssh/id", "hush")
    monkeypatch.chdir(ciri.home)
    assert "hush" not in agent("execute", command="touch made; cat .ssh/id", mode="workspace")
    assert not (ciri.home / "made").exists()


def test_there_is_no_network_until_the_user_approves(ciri, agent, sandbox, person, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f"{sys.executable} -c 'import socket; socket.create_connection({server.getsockname()!r})'".replace(
            "'127.0.0.1'", '"127.0.0.1"'
        )
        blocked = agent("execute", command=command, mode="workspace", user=person)
        assert "Connection refused" in blocked and "outside_sandbox" in blocked and not person.approvals
        assert agent("execute", command=command, outside_sandbox=True, mode="workspace", user=person) == "(no output)"
        assert "outside the sandbox" in person.approvals[0].preview
    assert "Refused" in agent("execute", command="ls", outside_sandbox=True, mode="workspace")


def test_a_listening_socket_is_hidden_even_in_the_project(ciri, agent, sandbox):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(ciri.project / "s"))
        server.listen()
        script = "import socket; socket.socket(socket.AF_UNIX).connect('s')"
        assert "exit code 1" in agent("execute_script", script_content=script, mode="workspace")
        assert agent("execute_script", script_content=script, mode="full") == "(no output)"


def test_toolchains_in_the_home_folder_still_work(ciri, agent, sandbox, monkeypatch):
    ciri.write(ciri.home / "apps/tool/lib/data", "it works")
    program = ciri.write(ciri.home / "apps/tool/bin/tool", '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../lib/data"')
    program.chmod(0o755)
    (ciri.home / ".local/bin").mkdir(parents=True)
    (ciri.home / ".local/bin/tool").symlink_to(program)
    monkeypatch.setenv("PATH", f"{ciri.home}/.local/bin:{os.environ['PATH']}")
    assert agent("execute", command="mkdir ~/.cache/tool && tool", mode="workspace") == "it works"


def test_a_folder_on_the_path_that_cannot_be_looked_at_is_passed_over(ciri, agent, sandbox, monkeypatch):
    (ciri.home / "shut").mkdir(mode=0)
    too_long = "x" * 300  # Root can look into any folder, but not this one.
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{ciri.home}/shut/bin:{ciri.home}/{too_long}/bin")
    assert agent("execute", command="echo it works") == "it works"


def test_git_works_in_a_linked_work_tree(ciri, agent, git, sandbox, monkeypatch):
    git("worktree", "add", "-q", str(ciri.home / "tree"))
    monkeypatch.chdir(ciri.home / "tree")
    assert agent("execute", command="git log --format=%s") == "Start"


def test_tmp_is_private_and_lasts_for_the_thread(agent, sandbox, tmp_path):
    name = f"/tmp/{tmp_path.parent.name}-{tmp_path.name}"
    steps = [call("execute", command=command) for command in (f"echo kept > {name}", f"cat {name}")]
    assert agent.run(*steps, mode="workspace")[-1] == "kept"
    assert not os.path.lexists(name)


@pytest.mark.parametrize("failing", [False, True])
def test_without_a_sandbox_workspace_mode_asks_and_says_why_once(ciri, model, no_sandbox, failing):
    if failing:
        ciri.write(ciri.home / "bin/bwrap", "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1").chmod(0o755)
        ciri.env["PATH"] += f":{ciri.home}/bin"
    commands = [call("execute", command=command) for command in ("ls -a", "touch a", "touch b")]
    model.script([*commands, call("execute_script", script_content="print(1)")], "Done.")
    run = ciri("do", "Go.", "--mode", "workspace")
    assert run.code == 4 and run.stderr.count("There is no sandbox") == 1
    assert ("No permissions" if failing else "not installed") in run.stderr
    assert ["Refused" in text for text in model.requests[-1].results] == [False, True, True, True]


def test_a_projects_own_bwrap_is_never_run(ciri, agent, no_sandbox, monkeypatch):
    ciri.write("bin/bwrap", f"#!/bin/sh\ntouch {ciri.project}/made").chmod(0o755)
    monkeypatch.setenv("PATH", f"{ciri.project}/bin:bin:{os.environ['PATH']}")
    assert agent("execute", command="ls") == "bin"


def test_the_doctor_reports_the_sandbox(ciri, either):
    report = ciri("doctor").stdout
    assert ("bubblewrap confines commands" if either == "sandbox" else "Install the package bubblewrap") in report


def test_a_file_moved_to_the_private_tmp_comes_back_by_undo(ciri, model, sandbox):
    file = ciri.write("data.csv", "a,b\n")
    model.script(call("execute", command="mv data.csv /tmp/x"), "Done.")
    assert ciri("do", "--json", "Go.", "--mode", "workspace").result["changed"] == ["data.csv"] and not file.exists()
    assert (ciri("undo").code, file.read_text()) == (0, "a,b\n")


@pytest.mark.parametrize("depth", [1, 2])
def test_a_worktree_keeps_guarded_files_of_every_tree_and_loads_its_own_env(ciri, model, git, sandbox, depth):
    guarded = ["deploy.key", "payroll/list.csv", ".ciri/.env"]
    for name in guarded:
        ciri.write(name, "WORD=hush\n")
    ciri.write(".env", "PORT=8123\n"), ciri.write(".gitignore", ".env\n*.key\n")
    ciri.settings(permissions={"deny": ["read_file(payroll/**)"]})
    script = f"""
import glob, os
for tree in ["{ciri.project}", *glob.glob("{ciri.core}/worktrees/*/*/tree")]:
    for name in {[*guarded, ".env", "src/app.py"]}:
        try:
            open(f"{{tree}}/{{name}}").read()
            print("own" if tree == os.getcwd() else "other", name)
        except OSError:
            pass
print(open(".env").read())
"""
    for level in range(depth):
        agent = "general" if level == depth - 1 else "coordinator"
        task = call("task", subagent_type=agent, description=f"job-{level + 1}", isolation="worktree")
        model.script(task, "Done.", when=f"job-{level}")
    model.script(call("execute_script", script_content=script), "Done.", when=f"job-{depth}")
    assert ciri("do", "job-0", "--mode", "workspace").code == 0
    [seen] = [request.last for request in model.requests if request.results and f"job-{depth}" in request.first]
    assert sorted(seen.splitlines()) == ["PORT=8123", *["other src/app.py"] * depth, "own .env", "own src/app.py"]
