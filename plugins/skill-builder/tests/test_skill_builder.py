import pytest

from ciri_core.testing import call

DRAFT = ".ciri/drafts/skills/vat"
PLAYBOOK = "---\nname: vat\ndescription: Adds VAT to a price.\n---\n\nRun `python scripts/vat.py PRICE`.\n"
SCRIPT = "import sys\n\ndef gross(net):\n    return round(net * {}, 2)\n\nif __name__ == '__main__':\n    print(gross(float(sys.argv[1])))\n"  # noqa: E501
TEST = "from vat import gross\n\ndef test_gross():\n    assert gross(10) == 12\n"
INSTALL = call("install_skill", name="vat")


def write(name, content):
    return call("write_file", file_path=f"{DRAFT}/{name}", content=content)


def test_a_broken_skill_is_refused_mended_installed_used_and_undone(ciri, model):
    ciri.write("conftest.py", "raise SystemExit('the project is not the skill')")
    model.script("You have a VAT skill.", when="handed this request")
    model.script(
        *(write("SKILL.md", PLAYBOOK), INSTALL),
        *(write("scripts/vat.py", SCRIPT.format(1.1)), INSTALL),
        *(write("tests/test_vat.py", TEST), INSTALL),
        *(write("scripts/vat.py", SCRIPT.format(1.2)), INSTALL),
        "Installed.",
        system="into a skill",
    )
    # Drafts need no approval, so this one rule is all that the builder needs.
    run = ciri("do", "--json", "--allow", "install_skill", "Create a skill for adding VAT to prices")

    assert (run.code, run.result["tasks"][0]["agent"]) == (0, "skill_builder")
    assert "Every Python script needs a test" in model.requests[0].system
    no_file, no_test, failing, installed = model.requests[-2].results[1::2]
    assert "names scripts/vat.py, which does not exist" in no_file
    assert "scripts/vat.py has no test" in no_test
    assert "its tests failed" in failing and "assert 11.0 == 12" in failing
    assert "Tests passed: 1." in installed
    assert not (ciri.project / DRAFT).exists()

    script = call("execute", command="python .ciri/skills/vat/scripts/vat.py 50")
    model.script(call("load_skill", name="vat"), script, lambda request: request.last, when="gross price")
    used = ciri("do", "--yes", "--json", "What is the gross price of 50?")
    assert "60.0" in used.result["text"]
    assert "Adds VAT to a price." in model.requests[-1].system

    ciri("undo", "--thread", run.result["thread"])
    assert not (ciri.project / ".ciri/skills").exists()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"SKILL.md": "Just prose."}, "front matter"),
        ({"SKILL.md": "---\nname: tax\ndescription: d\n---\nDo it."}, "They must be the same"),
        ({"SKILL.md": f"---\nname: vat\ndescription: {'d' * 1100}\n---\nDo it."}, "the most is 1024"),
        ({"SKILL.md": "---\nname: vat\ndescription: d\n---\nSee [rates](rates.md)."}, "names rates.md"),
        (
            {
                "SKILL.md": PLAYBOOK,
                "scripts/vat.py": "",
                "tests/test_vat.py": "import pytest, vat\ndef test_later():\n    pytest.skip()",
            },
            "were all skipped",
        ),
        (
            {"SKILL.md": PLAYBOOK, "scripts/vat.py": "import click", "tests/test_vat.py": "import vat"},
            "only the packages that a script declares",
        ),
        (
            {"SKILL.md": PLAYBOOK, "scripts/vat.py": "# /// script\n# [\n# ///\n", "tests/test_vat.py": "import vat"},
            "could not be started",
        ),
    ],
    ids=["prose", "misnamed", "wordy", "dead link", "skipped", "undeclared package", "broken declaration"],
)
def test_a_draft_that_proves_nothing_is_not_installed(ciri, model, files, cause):
    for name, content in files.items():
        ciri.write(f"{DRAFT}/{name}", content)
    model.script(INSTALL, lambda request: request.last)
    assert cause in ciri("do", "--yes", "--agent", "skill_builder", "install it").stdout
    assert not (ciri.project / ".ciri/skills").exists()


def test_tests_do_not_run_before_approval(ciri, model):
    ciri.write(f"{DRAFT}/SKILL.md", PLAYBOOK)
    ciri.write(f"{DRAFT}/scripts/vat.py", "")
    ciri.write(f"{DRAFT}/tests/test_vat.py", f"import vat\nopen({str(ciri.project / 'ran')!r}, 'w')")
    model.script(INSTALL, "It needs approval.")
    assert ciri("do", "--mode", "workspace", "--agent", "skill_builder", "install it").code == 4
    assert not (ciri.project / "ran").exists()


def test_a_scripts_declared_packages_are_there_for_its_tests(ciri, model):
    ciri.write(f"{DRAFT}/SKILL.md", PLAYBOOK)
    ciri.write(f"{DRAFT}/scripts/vat.py", '# /// script\n# dependencies = ["six"]\n# ///\nimport six\n')
    ciri.write(f"{DRAFT}/tests/test_vat.py", "import vat\ndef test_it():\n    assert vat.six.PY3")
    model.script(call("install_skill", name="vat", scope="core"), lambda request: request.last)
    assert "Tests passed: 1." in ciri("do", "--yes", "--agent", "skill_builder", "install it").stdout
    assert (ciri.core / "skills/vat/SKILL.md").read_text() == PLAYBOOK
