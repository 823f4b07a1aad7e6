"""Settings, files and folders as people really have them."""

import os

import pytest

from ciri_core.testing import Call, Say, call


def write(path, content="new"):
    return call("write_file", file_path=path, content=content)


@pytest.mark.parametrize("rule", ["edit_file(*)", "edit_file( app/** )", "edit_file(app/[id]/**)"])
def test_a_deny_rule_holds_however_it_was_meant(ciri, model, rule):
    ciri.settings(permissions={"deny": [rule]})
    model.script(write("app/[id]/page.tsx"), "Done.")
    assert ciri("do", "--yes", "--json", "go").result["changed"] == []


@pytest.mark.parametrize("rule", ["install_subagent(*)", "ls(*)"])
def test_allowing_one_tool_with_a_star_opens_no_other(ciri, model, rule):
    private = ciri.write(ciri.home / ".ssh/id_test", "PRIVATE")
    model.script([write(str(ciri.home / ".bashrc")), call("read_file", file_path=str(private))], "Done.")
    assert len(ciri("do", "--json", "--allow", rule, "go").result["refused"]) == 2


def test_denying_every_file_leaves_delegation(ciri, model):
    ciri.settings(permissions={"deny": ["read_file(*)"]})
    model.script(call("task", subagent_type="explore", description="job"), "Done.")
    model.script("Nothing.", when="job")
    assert ciri("do", "--json", "go").result["tasks"][0]["status"] == "completed"


def test_a_narrowed_subagent_is_told_what_it_may_run(ciri, model):
    ciri.subagent("reviewer", tools=["execute(git diff:*)"])
    model.script(call("execute", command="git status"), "Done.")
    ciri("do", "--agent", "reviewer", "go")
    assert "which is execute(git diff:*)" in model.requests[-1].last


def test_undo_quotes_a_command_as_it_was_written(ciri, model):
    model.script(call("execute", command="echo hi | cat > a.txt"), "Done.")
    ciri("do", "--yes", "go")
    assert "echo hi | cat > a.txt" in ciri("undo").stdout


def test_only_a_rule_that_names_nothing_is_reported(ciri, model):
    ciri.settings(permissions={"deny": ["Read(secrets/**)", "wiki__*", "browser(example.com)", "trainer_agent"]})
    model.script("Done.")
    warnings = [line for line in ciri("do", "go").stderr.splitlines() if "rule" in line]
    assert len(warnings) == 1 and "Read(secrets/**) names no tool" in warnings[0]


def test_a_denied_subagent_gets_no_handoff(ciri, model):
    ciri.subagent("deployer", description="Deploys.\nTriggers: ship the release")
    assert ciri("route", "--json", "ship the release").json["handoff"] == "deployer"
    ciri.settings(permissions={"deny": ["task(deployer)"]})
    model.script("Done.")
    assert ciri("do", "--json", "ship the release").result["tasks"] == []


def test_a_subagent_with_its_own_model_needs_no_main_model(ciri, model):
    ciri.settings(providers={"lab": {"base_url": model.url}})
    ciri.subagent("worker", model="lab/small")
    model.script("Done.")
    unset = dict.fromkeys(["CIRI_MODEL", "OPENAI_API_KEY", "OPENAI_BASE_URL"])
    ciri("trust", env=unset)
    assert ciri("do", "--agent", "worker", "go", env=unset).stdout == "Done.\n"


def test_a_common_word_used_as_a_password_garbles_nothing(ciri, model):
    ciri.write(ciri.core / ".env", "DB_PASSWORD=postgres")
    model.script(write("postgres.yml", "image: postgres:16"), "Done.")
    ciri("do", "--yes", "go")
    assert (ciri.project / "postgres.yml").read_text() == "image: postgres:16"


def test_an_untrusted_env_file_is_not_even_decoded(ciri, model):
    ciri.write(".ciri/.env", b"A=caf\xe9\n")
    model.script("Done.")
    assert ciri("do", "go").code == 0


def test_a_project_whose_path_is_not_utf8_has_threads(ciri, model):
    (folder := ciri.project.parent / os.fsdecode(b"caf\xe9")).mkdir()
    model.script("Done.", "Done again.")
    assert [ciri("do", *flags, "go", cwd=folder).code for flags in ([], ["--continue"])] == [0, 0]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can edit as another user")
def test_an_edit_keeps_the_files_owner(ciri, model):
    os.chown(file := ciri.write("a", "old"), 1234, 1234)
    model.script(write("a"), "Done.")
    ciri("do", "--yes", "go")
    assert (file.read_text(), file.stat().st_uid, file.stat().st_gid) == ("new", 1234, 1234)


@pytest.mark.parametrize(
    "schema", ['{"$ref": "#/$defs/missing"}', '{"anyOf": [{"$ref": "#/anyOf/x"}]}', '{"maximum": NaN}']
)
def test_a_schema_that_cannot_work_is_refused_before_any_model_call(ciri, model, schema):
    ciri.write("schema.json", schema)
    assert (ciri("do", "--schema", "schema.json", "go").code, model.requests) == (2, [])


def test_a_call_cut_at_the_output_limit_is_explained(ciri, model):
    model.script(Say(calls=[Call("write_file", '{"file_path": "a", "content": "xx')], finish_reason="length"), "Done.")
    ciri("do", "--yes", "go")
    assert "output limit" in model.requests[-1].last


def test_a_request_typed_without_do_gets_a_hint(ciri):
    run = ciri("fix the bug")
    assert (run.code, "ciri do 'fix the bug'" in run.stderr) == (2, True)
