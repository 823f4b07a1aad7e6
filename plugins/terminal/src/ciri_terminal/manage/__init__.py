"""The commands that manage ciri."""

import click

from .doctor import completion, doctor
from .plugins import plugins
from .project import threads, trust, undo

COMMANDS: list[click.Command] = [threads, undo, trust, plugins, doctor, completion]
