"""The kernel of ciri. Plugins and programs import only these names, which stay from release to release."""

from .app import App
from .config.folders import write_atomically
from .config.settings import MODES, read_env, read_json
from .config.trust import source_files
from .context import Context
from .errors import CiriError, ContextFull, LimitReached, ModelError, ToolError, Unavailable, UsageError
from .hookspecs import hookimpl
from .journal.changes import Undone
from .journal.ledger import Receipt, TaskRecord
from .processes import spawn
from .schemas import schema_problem
from .text import excerpt, one_line, printable
from .thread import Thread
from .values.events import (
    Event,
    Notice,
    Progressed,
    Replied,
    Result,
    Retrying,
    TaskChanged,
    TextStreamed,
    ToolEnded,
    ToolStarted,
)
from .values.extensions import Check, Finding, Mention, Route, Section, SlashCommand, TrainerStep
from .values.messages import Attachment, Image, Message, ToolCall
from .values.models import EFFORTS, Effort, Model, Price, Prompt, Provider, Reply, Usage
from .values.questions import Approval, Decision, Question, User
from .values.subagents import Problem, Subagent
from .values.tools import Action, Tool, ToolResult, Toolset, tool

__all__ = [
    "EFFORTS",
    "MODES",
    "Action",
    "App",
    "Approval",
    "Attachment",
    "Check",
    "CiriError",
    "Context",
    "ContextFull",
    "Decision",
    "Effort",
    "Event",
    "Finding",
    "Image",
    "LimitReached",
    "Mention",
    "Message",
    "Model",
    "ModelError",
    "Notice",
    "Price",
    "Problem",
    "Progressed",
    "Prompt",
    "Provider",
    "Question",
    "Receipt",
    "Replied",
    "Reply",
    "Result",
    "Retrying",
    "Route",
    "Section",
    "SlashCommand",
    "Subagent",
    "TaskChanged",
    "TaskRecord",
    "TextStreamed",
    "Thread",
    "Tool",
    "ToolCall",
    "ToolEnded",
    "ToolError",
    "ToolResult",
    "ToolStarted",
    "Toolset",
    "TrainerStep",
    "Unavailable",
    "Undone",
    "Usage",
    "UsageError",
    "User",
    "excerpt",
    "hookimpl",
    "one_line",
    "printable",
    "read_env",
    "read_json",
    "schema_problem",
    "source_files",
    "spawn",
    "tool",
    "write_atomically",
]
