"""`ciri do`, the REPL and the commands that manage ciri."""

import click

from ciri_core import hookimpl

from . import commands, manage


@hookimpl
def ciri_commands() -> list[click.Command]:
    return [commands.chat, commands.do, commands.resume, *manage.COMMANDS]
