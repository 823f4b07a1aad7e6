"""The test kit, for ciri's own tests and plugin authors' alike.

Installing ciri registers the pytest fixtures `ciri` (a `Ciri`) and `model` (its `ScriptedModel`):

    def test_reads_a_file(ciri, model):
        ciri.write("notes.txt", "buy milk")
        model.script(call("read_file", file_path="notes.txt"), "It says to buy milk.")
        assert ciri("do", "What is in notes.txt?").stdout == "It says to buy milk.\\n"
        assert "buy milk" in model.requests[-1].last
"""

from .program import Ciri, Run, require, wait_until
from .script import Call, HttpError, ModelRequest, RawStream, Say, call
from .server import ScriptedModel
from .terminal import Terminal

__all__ = [
    "Call",
    "Ciri",
    "HttpError",
    "ModelRequest",
    "RawStream",
    "Run",
    "Say",
    "ScriptedModel",
    "Terminal",
    "call",
    "require",
    "wait_until",
]
