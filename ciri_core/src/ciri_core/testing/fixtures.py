"""The pytest plugin."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from .program import Ciri
from .server import ScriptedModel


@pytest.fixture
def model() -> Iterator[ScriptedModel]:
    """A scripted model server. The test fails if it had to reject a request."""
    with ScriptedModel() as server:
        yield server
    assert not server.objections, server.objections


@pytest.fixture
def ciri(tmp_path: Path, model: ScriptedModel) -> Iterator[Ciri]:
    """The installed `ciri` command, in a scratch home and project, talking to `model`."""
    with closing(Ciri(tmp_path, model)) as program:
        yield program
