import pytest

from ciri_core.testing import call


def ran(results):
    return [command for command, text in results.items() if "Refused" not in text]


def test_a_rule_for_one_command_covers_no_other(ciri, agent):
    file = ciri.write("x", "kept")
    covered = ["touch a", "touch b && ls | head", 'touch "$(echo c)"', "touch d 2>/dev/null"]
    others = [
        *("touch a; rm x", "touch a\nrm x", "touch $(rm x)", "touch `rm x`", "touch a & rm x", "touch a > x"),
        *("touch <(rm x)", "LD_PRELOAD=x touch a", "PATH=.; touch a", "export PATH=.; touch a", "touch a > $X"),
        *("touch ${a:-$(rm x)}", "touch <<E\n`rm x`\nE", "for PATH in .; do touch a; done", "touch a '", "touchy"),
        *("touch $((a[$(rm x)]))", "touch a {PATH}>/dev/null", "touch a < /etc/hostname", "cd / && touch a"),
    ]
    assert ran(agent.commands(*covered, *others, allow=["execute(touch:*)"])) == covered
    assert file.read_text() == "kept"


def test_the_rule_offered_for_a_command_allows_just_that(agent, person):
    for command in (
        "touch [a]* && mkdir -p b",
        "for x in a; do touch $x; done",
        "sh <<'E'\ntouch a\nE",
        "echo a > b/c",
    ):
        agent("execute", command=command, user=person)
        assert person.approvals[-1].preview.startswith(f"{command}\n\nIt will run in ")
        other = command.replace("touch", "rm").replace("b/c", "b/d")
        assert ran(agent.commands(command, other, allow=person.approvals[-1].rules)) == [command]


def test_a_deny_rule_sees_through_disguises(ciri, agent):
    file = ciri.write("x", "kept")
    ciri.settings(permissions={"deny": ["execute(rm:*)", "execute(git push:*)"]})
    commands = [
        *("rm x", "/bin/rm x", "\\rm x", "'r'm x", "A=1 rm x", "env A=1 rm x", "sudo -u me rm x", "echo x | xargs rm"),
        *("bash -c 'ls; rm x'", "sh -ec \"eval 'rm x'\"", "timeout 5 nice rm x", "find . -name x -exec rm {} +"),
        *("echo `rm x`", "for f in x; do rm $f; done", "git -C . push", "time rm x"),
    ]
    assert ran(agent.commands(*commands, "echo rm x", mode="full")) == ["echo rm x"]
    assert "Refused" in agent("execute_script", mode="full", script_content="ls\nrm x", language="bash")
    assert file.exists()


@pytest.mark.parametrize("permission", [{"mode": "full"}, {"allow": ["execute"]}])
def test_path_rules_bind_the_files_that_a_command_names(ciri, agent, either, permission):
    ciri.write("secrets/key", "hush")
    ciri.write("lock", "kept")
    ciri.settings(permissions={"deny": ["read_file(secrets/**)", "edit_file(lock)"]})
    commands = [
        *("cat secrets/key", "cd secrets; cat key", "base64 sec*/key", "wc < secrets/key", "dd if=secrets/key"),
        *("echo > lock", "rm lock", "sed -i s/k/x/ lock", "cp /dev/null lock", "sh -c 'echo > lock'"),
    ]
    assert ran(agent.commands(*commands, "cat lock", **permission)) == ["cat lock"]


@pytest.mark.parametrize("permission", [{"mode": "full"}, {"mode": "workspace"}, {"allow": ["execute"]}])
def test_the_sandbox_holds_path_rules_where_no_name_shows(ciri, agent, sandbox, permission):
    ciri.write("conf/secrets/key", "hush")
    lock = ciri.write("lock", "kept")
    ciri.settings(permissions={"deny": ["read_file(conf/secrets/**)", "edit_file(lock)"]})
    result = agent("execute", command="x=lo; echo > ${x}ck; grep -r hu.h .; touch made", **permission)
    assert "hush" not in result and lock.read_text() == "kept" and (ciri.project / "made").exists()


def test_a_command_that_a_path_rule_stops_is_told_so(ciri, agent, sandbox):
    ciri.write("lock", "kept")
    ciri.settings(permissions={"deny": ["edit_file(lock)"]})
    assert "permission rules" in agent("execute", command="x=lo; echo > ${x}ck", mode="full")


def test_a_guarded_folder_cannot_be_moved_from_under_its_rule(ciri, agent, sandbox):
    ciri.write("conf/secrets/key", "hush")
    ciri.settings(permissions={"deny": ["read_file(conf/secrets/**)"]})
    steps = [call("execute", command=command) for command in ("mv conf open", "cat open/secrets/key")]
    assert "hush" not in agent.run(*steps, mode="workspace")[-1]


def test_an_approved_command_is_not_held_by_the_ask_rule_that_asked(ciri, agent, sandbox, person):
    lock = ciri.write("lock", "old")
    ciri.settings(permissions={"ask": ["edit_file(lock)"]})
    agent("execute", command="x=lo; echo new > ${x}ck", user=person)
    assert lock.read_text() == "new\n"


def test_a_redirect_is_a_write_like_any_other(ciri, agent, either):
    commands = (
        "echo a > .ciri/drafts/a",
        "cd .ciri && echo a > b",
        "echo a > a",
        "echo a > ../a",
        "echo a > .mcp.json",
    )
    (ciri.project / ".ciri/drafts").mkdir()
    assert ran(agent.commands(*commands)) == [commands[0]]
    assert (ciri.project / ".ciri/drafts/a").exists()
    assert ran(agent.commands(*commands, mode="workspace")) == [commands[0], commands[2]]


def test_a_rule_for_a_redirect_does_not_take_its_command_out_of_the_sandbox(ciri, agent, sandbox):
    allow = [f"write_file({ciri.home}/log)"]
    assert "Refused" in agent("execute", command="touch ~/made > ~/log", mode="workspace", allow=allow)
