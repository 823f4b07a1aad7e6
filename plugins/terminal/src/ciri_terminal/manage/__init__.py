"""The commands that manage ciri."""

import click

COMMANDS: list[click.Command] = []
