"""A loopback server that speaks providers' own formats, and refuses what they refuse."""

from .script import Turn
from .server import Hosts

__all__ = ["Hosts", "Turn"]
