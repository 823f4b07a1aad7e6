"""The kernel of ciri. Plugins and programs import only these names, which stay from release to release."""

from .app import App, read_env
from .context import Context
from .errors import CiriError, ContextFull, ModelError, ToolError, UsageError
from .events import (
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
from .extensions import Check, Finding, Mention, Route, Section, SlashCommand, TrainerStep
from .folders import write_atomically
from .hookspecs import hookimpl
from .ledger import Receipt, TaskRecord
from .messages import Attachment, Image, Message, ToolCall
from .models import Model, Price, Prompt, Provider, Reply, Usage
from .processes import spawn
from .questions import Approval, Decision, Question, User
from .schemas import schema_problem
from .settings import MODES, read_json
from .subagents import Problem, Subagent
from .text import excerpt, one_line, printable
from .thread import Thread
from .tools import Action, Tool, ToolResult, Toolset, tool
from .trust import source_files

__all__ = [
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
    "Event",
    "Finding",
    "Image",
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
