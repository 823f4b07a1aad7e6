"""States what a command line would do, as actions for the kernel to decide on."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise
from pathlib import Path
from typing import Literal

from ciri_core import Action, Context

from .harmless import GUARDED_GIT, Prover, expanded
from .programs import reading
from .shell import Command, Line, Word, parse

_STREAMS = ("/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr")
_MOST_PLACES = 16
_MOST_NESTING = 3
_MOST_WRAPPER_WORDS = 12
_MOVERS = {"pushd", "popd", "eval", "source", ".", "builtin", "command", "time", "trap"}
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
_WRAPPERS = {"env", "sudo", "doas", "xargs", "nice", "ionice", "nohup", "time", "timeout", "command", "builtin"}
_WRAPPERS |= {"exec", "stdbuf", "setsid", "watch", "busybox", "flock", "npx", "uvx", "coproc"}
_WRITERS = {"rm", "rmdir", "unlink", "shred", "mv", "tee", "touch", "mkdir", "truncate", "chmod", "chown", "patch"}
_COPIERS = {"cp", "ln", "install", "rsync"}

_FileEffect = Literal["read", "write"]
#: The folders that the shell may be in, or None if that is unknown.
_Places = frozenset[Path] | None


@dataclass(frozen=True)
class Plan:
    actions: Sequence[Action]
    #: What to give bash: the line, with a guard around each git command that was judged harmless.
    script: str
    detaches: bool

    @property
    def harmless(self) -> bool:
        return all(action.harmless or action.implied for action in self.actions)


def plan(context: Context, text: str, *, sandbox: bool) -> Plan:
    """`sandbox` says that the line will run in one, unless it gets a permission that the mode does not give."""
    line = parse(text)
    steps, hints = list(_with_places(line, context.workspace.cwd)), implied(context, line)
    if not line.understood or not steps or (files := _redirects(context, line, steps)) is None:
        # No rule for a command inside it matches this.
        whole = Action("execute", f"bash -c {shlex.quote(text)}", sandboxed=sandbox, preview=text)
        return Plan([whole, *hints], text, line.detaches)

    # A redirect that leads out needs a permission, which would lift the sandbox from the commands too.
    sandbox &= all(file.harmless or _stays_in_sandbox(context, file) for file in files)
    prover = Prover(context)
    proven = list(_proven(prover, steps, masked=sandbox))
    if sandbox and not all([*proven, *(file.harmless for file in files)]):
        # The rest of the line may be allowed out of the sandbox, and take these along.
        proven = list(_proven(prover, steps, masked=False))
    commands = [
        Action("execute", command.text, harmless=harmless, sandboxed=sandbox, preview=text)
        for command, harmless in zip(line.commands, proven, strict=True)
    ]
    files = [replace(file, sandboxed=sandbox) for file in files]
    return Plan([*commands, *files, *hints], _with_git_guarded(text, compress(line.commands, proven)), line.detaches)


def _proven(prover: Prover, steps: Sequence[tuple[Command, _Places]], *, masked: bool) -> Iterator[bool]:
    altered = False
    for command, places in steps:
        yield not altered and places is not None and all(prover.harmless(command, p, masked=masked) for p in places)
        # After `PATH=…` or `export`, a name may mean another program.
        altered |= not command.words or command.words[0].value in ("export", "declare", "alias", "hash", "read")


def _with_git_guarded(text: str, harmless: Iterable[Command]) -> str:
    script, guard = text.encode(), f'"$BASH" {shlex.quote(str(GUARDED_GIT))}'.encode()
    for start in sorted((command.start for command in harmless if command.words[0].text == "git"), reverse=True):
        script = script[:start] + guard + script[start + len("git") :]
    return script.decode()


def _with_places(line: Line, start: Path) -> Iterator[tuple[Command, _Places]]:
    """Each command with where it may run. Any `cd` but a leading one may or may not have taken effect."""
    places: _Places = frozenset([start])
    for command in line.commands:
        yield command, places
        program = command.words[0].value if command.words else ""
        if places and program == "cd":
            targets = {_destination(command.words[1:], place) for place in places}
            known = frozenset(target for target in targets if target)
            sure = command.leads and not line.detaches and all(os.access(f"{target}/.", os.X_OK) for target in known)
            places = None if None in targets or len(places) > _MOST_PLACES else known if sure else places | known
        elif program is None or program in _MOVERS:
            places = None


def _destination(arguments: Sequence[Word], place: Path) -> Path | None:
    if len(arguments) != 1 or not arguments[0].value or arguments[0].pattern or arguments[0].value.startswith("-"):
        return None
    # Through a link, `..` means one thing to cd and another to every other program.
    target = os.path.normpath(place / arguments[0].value)
    return Path(target) if target == os.path.realpath(place / arguments[0].value) == os.path.realpath(target) else None


def _redirects(context: Context, line: Line, steps: Sequence[tuple[Command, _Places]]) -> list[Action] | None:
    """An action for each file that the shell itself opens, or None if one is unknown."""
    actions = []
    for redirect in line.redirects:
        if (name := redirect.file.value) in _STREAMS:
            continue
        # After a leading cd, places only add up. So the last command's cover all, if that one does not move.
        last, places = steps[-1]
        if last.words and last.words[0].value in ("cd", None, *_MOVERS):
            return None
        if not name or redirect.file.pattern or not places:
            return None
        for path in sorted({place / name for place in places}):
            readable = not redirect.writes and context.workspace.readable(Path(os.path.realpath(path)))
            actions.append(Action("write" if redirect.writes else "read", path=path, harmless=readable))
    return actions


def _stays_in_sandbox(context: Context, file: Action) -> bool:
    assert file.path
    path = Path(os.path.realpath(file.path))
    return path.parent == Path("/tmp") or (file.effect == "write" and context.workspace.writable(path))


def implied(context: Context, line: Line) -> list[Action]:
    """What `deny` and `ask` rules should see: commands without their disguises, and the guarded files they name."""
    guarded = {effect: context.off_limits(effect) for effect in ("read", "write")}

    def is_guarded(path: Path, effect: _FileEffect) -> bool:
        return any(Path(form(str(path))) in guarded[effect] for form in (os.path.realpath, os.path.normpath))

    actions: list[Action] = []
    pending = [(line, context.workspace.cwd, 0)]
    while pending:
        inner, start, depth = pending.pop()
        place = start
        for command, places in _with_places(inner, start):
            for place in places or [start]:
                words = [part for word in command.words for part in expanded(word, place) or [word.value or word.text]]
                for program, *arguments in _unwrapped(words):
                    target = " ".join([program, *arguments])
                    if depth or not line.understood or target != command.text:
                        actions.append(Action("execute", target, implied=True))
                    actions += (
                        Action(effect, path=place / name, implied=True)
                        for effect, name in _named_files(program, arguments, place)
                        if is_guarded(place / name, effect)
                    )
                    if depth < _MOST_NESTING and (script := _inner_script(program, arguments)):
                        pending.append((parse(script), place, depth + 1))
        for redirect in inner.redirects:
            effect: _FileEffect = "write" if redirect.writes else "read"
            if redirect.file.value and is_guarded(path := place / redirect.file.value, effect):
                actions.append(Action(effect, path=path, implied=True))
    return list(dict.fromkeys(actions))


def _unwrapped(words: Sequence[str]) -> Iterator[list[str]]:
    """The command by its plain name, and those that it may run. A wrapper's may start at any of its first words."""
    if not words:
        return
    program, starts = Path(words[0]).name, [0]
    if program in _WRAPPERS or (program in ("uv", "poetry", "pipx") and "run" in words[1:2]):
        starts += (at for at, word in enumerate(words[1:_MOST_WRAPPER_WORDS], 1) if not word.startswith("-"))
    starts += (at + 1 for at, word in enumerate(words[:-1]) if word in ("-exec", "-execdir", "-ok", "-okdir"))
    for start in starts[:_MOST_WRAPPER_WORDS]:
        program, arguments = Path(words[start]).name, list(words[start + 1 :])
        yield [program, *arguments]
        if program == "git" and arguments and arguments[0].startswith("-"):
            while arguments and arguments[0].startswith("-"):
                del arguments[: 2 if arguments[0] in ("-C", "-c", "--git-dir", "--work-tree") else 1]
            yield [program, *arguments]


def _inner_script(program: str, arguments: Sequence[str]) -> str | None:
    if program == "eval":
        return " ".join(arguments)
    scripts = (script for flag, script in pairwise(arguments) if re.fullmatch(r"-[a-z]*c[a-z]*", flag))
    return next(scripts, None) if program in _SHELLS else None


def _named_files(program: str, arguments: Sequence[str], place: Path) -> Iterator[tuple[_FileEffect, str]]:
    if read := reading(program, arguments):
        yield from (("read", name) for name in read.paths)
        return
    operands = [argument for argument in arguments if not argument.startswith("-")]
    values = [argument.partition("=")[2] for argument in arguments if "=" in argument]
    yield from (("read", name) for name in (*operands, *values) if name and os.path.lexists(place / name))
    in_place = program in ("sed", "perl") and any(re.match(r"-[a-zA-Z]*i|--in-place", word) for word in arguments)
    written = operands if program in _WRITERS or in_place else operands[-1:] if program in _COPIERS else []
    written += (argument.removeprefix("of=") for argument in arguments if program == "dd" and argument[:3] == "of=")
    yield from (("write", name) for name in written)
