import pytest

from ciri_core.testing import call


@pytest.fixture
def repl(ciri):
    """Opens the REPL in a pseudo-terminal, and waits for its prompt."""

    def start(*arguments, **options):
        terminal = ciri.terminal(*arguments, **options)
        terminal.expect("You >")
        return terminal

    return start


@pytest.fixture
def delegate():
    """A `task` call whose child follows the script for `when="job NAME"`."""
    return lambda agent, name, **more: call("task", subagent_type=agent, name=name, description=f"job {name}", **more)


@pytest.fixture
def three_levels(ciri, model, delegate):
    """Scripts main > outer > middle > scribe, and takes the scribe's steps and the fields of its file."""

    def script(*steps, **fields):
        ciri.subagent("scribe", **fields)
        model.script(delegate("coordinator", "outer"), "All three are done.")
        model.script(delegate("coordinator", "middle"), "Outer is done.", when="job outer")
        model.script(delegate("scribe", "inner"), "Middle is done.", when="job middle")
        model.script(*steps, when="job inner")

    return script
