import subprocess
import uuid

import pytest


class Sleeper:
    """A long command that can be told apart from every other process on the machine."""

    def __init__(self):
        self.seconds = f"600.{uuid.uuid4().int % 10**9}"
        self.command = f"sleep {self.seconds}"

    def running(self):
        listing = subprocess.run(["ps", "-A", "-o", "args="], capture_output=True, text=True, check=True)
        return self.command in listing.stdout.splitlines()


@pytest.fixture
def sleeper():
    return Sleeper()
