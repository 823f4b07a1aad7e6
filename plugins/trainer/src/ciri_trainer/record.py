"""What the last sync left in `.ciri/sync.json`."""

import json

from pydantic import BaseModel, ValidationError

from ciri_core import App, CiriError, Context, UsageError, read_json

from .edits import Edits
from .memory import harness_path

_FILE = "sync.json"
_FORMAT = 1
_REMEDY = "Restore it, or delete it to start afresh; the memory files are kept."


class Record(BaseModel):
    """It holds no request from the journal, so a team can commit it with the memory."""

    format: int = _FORMAT
    at: float = 0
    focus: str = ""
    #: A digest of each file, or of each folder in a large project.
    workspace: dict[str, str] = {}
    #: The project's subagents, skills and toolkits.
    registered: list[str] = []
    #: Each memory file without the user's edits. Whatever differs from this is theirs.
    generated: dict[str, str] = {}
    #: What the user deleted from each memory file, so that no later sync brings it back.
    removed: dict[str, list[str]] = {}

    @classmethod
    def read(cls, app: App) -> "Record":
        path = harness_path(app, _FILE)
        try:
            data = read_json(path)
        except UsageError as error:
            raise CiriError(f"{error}. {_REMEDY}") from None
        if data.get("format", _FORMAT) != _FORMAT:
            raise CiriError(f"{path} was written by a newer ciri. Upgrade ciri.")
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            fault = error.errors()[0]
            raise CiriError(f"{path}: `{fault['loc'][0]}` is wrong: {fault['msg']}. {_REMEDY}") from None

    def write(self, context: Context) -> None:
        text = json.dumps(self.model_dump(), indent=1) + "\n"
        context.write(harness_path(context.app, _FILE), text.encode())

    def edits(self, name: str, current: str) -> Edits:
        """What the user did to a memory file that now reads `current`."""
        return Edits(self.generated.get(name, ""), current, self.removed.get(name, []))
