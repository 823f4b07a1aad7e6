"""A project's threads and trust follow its folder, and no other folder gets them."""

import shutil

import pytest


@pytest.fixture
def thread(ciri, model):
    model.script(lambda request: "ok")
    ciri.write(".ciri/settings.json", {"mode": "workspace"})
    ciri("trust")
    return ciri("do", "--json", "first").result["thread"]


def listed(ciri, folder):
    return [each["id"] for each in ciri("threads", "list", "--json", cwd=folder).json]


def test_threads_and_trust_follow_a_rename(ciri, model, thread):
    renamed = ciri.project.rename(ciri.project.with_name("renamed"))
    run = ciri("do", "--continue", "second", cwd=renamed)
    assert (run.code, "not trusted" in run.stderr, model.requests[-1].first) == (0, False, "first")
    assert listed(ciri, renamed) == [thread]


def test_a_copy_or_a_new_folder_gets_none(ciri, thread):
    copy = shutil.copytree(ciri.project, ciri.project.with_name("copy"))
    assert listed(ciri, copy) == []
    shutil.rmtree(ciri.project)
    for number in range(5):  # One of these may well get the old one's inode.
        (new := copy.with_name(f"new{number}")).mkdir()
        assert listed(ciri, new) == []


def test_a_project_that_moved_to_another_disk_gets_its_threads_by_one_of_their_ids(ciri, thread):
    moved = shutil.copytree(ciri.project, ciri.project.with_name("moved"))
    shutil.rmtree(ciri.project)
    assert ciri("do", "--thread", thread, "second", cwd=moved).code == 0
    assert listed(ciri, moved) == [thread]
