"""What the model may say next. Each move is one line, `verb: argument`, and decoding allows nothing else.

Small models make no native tool calls, and get JSON, regular expressions and paths wrong. So they pick
from short lists, and the calls are made from what they pick.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ciri_core import Context, Subagent, Tool, one_line

from .digest import words

ANSWER = "answer"
Calls = list[tuple[str, Mapping[str, Any]]]

_LINES_AT_A_HIT = 120
_MOST_WORDS = 3
_MOST_PATHS = 200


@dataclass(frozen=True)
class Move:
    verb: str
    #: What may follow the verb, in llguidance's Lark.
    argument: str
    calls: Callable[[str], Calls] = lambda argument: []
    #: What the model must be told, if the standing prompt does not cover it.
    help: str = ""


def grammar(moves: Sequence[Move]) -> str:
    rules = (f"move{n}: {json.dumps(f'{move.verb}:')} {move.argument}" for n, move in enumerate(moves))
    return "\n".join([f"reply: {' | '.join(f'move{n}' for n in range(len(moves)))}", *rules])


def json_grammar(schema: Mapping[str, Any]) -> str:
    return f"reply: {_json(schema)}"


def answer(schema: Mapping[str, Any] | None) -> Move:
    return Move(ANSWER, r"/ \S(.|\n)*/" if schema is None else f'" " {_json(schema)}')


def delegate(subagents: Sequence[Subagent], job: str) -> Move:
    """The job goes on in the user's own words, which the model would only copy slowly or spoil."""

    def line(agent: Subagent) -> str:
        about = "searches the project's files" if agent.name == "explore" else one_line(agent.description, 120)
        return f"{agent.name}: {about}"

    return Move(
        "task",
        _one_of(agent.name for agent in subagents),
        lambda name: [("task", {"subagent_type": name, "description": job})],
        "\n".join(["Subagents:", *map(line, subagents)]),
    )


def search() -> Move:
    """The model seldom knows the exact name, so its words are also sought one by one."""

    def calls(phrase: str) -> Calls:
        whole = r"[\W_]*".join(re.findall(r"[^\W_]+", phrase.lower()))
        parts = sorted((word for word in words(phrase) if len(word) > 2), key=len, reverse=True)[:_MOST_WORDS]
        return [("grep", {"pattern": f"(?i){pattern}"}) for pattern in dict.fromkeys([whole, *parts])]

    return Move("grep", r"/ _*[^\W_][\w.-]{0,50}( [\w.-]{1,50}){0,3}/", calls)


def read(places: Sequence[str]) -> Move:
    def calls(place: str) -> Calls:
        if hit := re.fullmatch(r"(.+):(\d+)", place):
            return [("read_file", {"file_path": hit[1], "offset": max(int(hit[2]) - 2, 1), "limit": _LINES_AT_A_HIT})]
        return [("read_file", {"file_path": place})]

    return Move("read", _one_of(places), calls)


def list_folder(folders: Sequence[str]) -> Move:
    return Move("ls", _one_of(folders), lambda folder: [("ls", {"path": folder})])


def use(tool: Tool) -> Move:
    """Any other tool, with its required arguments as JSON."""
    schema = dict(tool.schema)
    required = {name: schema.get("properties", {}).get(name, {}) for name in schema.get("required", ())}
    shape = ", ".join(f'"{name}": …' for name in required)
    return Move(
        tool.name,
        f'" " {_json(schema | {"properties": required, "additionalProperties": False})}',
        lambda arguments: [(tool.name, json.loads(arguments))],
        f"{tool.name}: {{{shape}}} ({one_line(tool.description.partition('. ')[0], 100)})",
    )


def known_paths(context: Context, mentions: Iterable[str]) -> tuple[list[str], list[str]]:
    """Those of the mentions that are files, and those that are folders."""
    files, folders = [], ["."]
    for mention in list(dict.fromkeys(mentions))[:_MOST_PATHS]:
        try:
            path = context.workspace.cwd / mention
            if path.is_file():
                files.append(mention)
            elif path.is_dir():
                folders.append(mention)
        except OSError:
            continue  # Such as a word that is too long for a file's name.
    return files, folders


def _one_of(choices: Iterable[str]) -> str:
    return f"({' | '.join(json.dumps(f' {choice}', ensure_ascii=False) for choice in choices)})"


def _json(schema: Mapping[str, Any]) -> str:
    # Free whitespace lets a small model stall. The kernel checks whatever decoding cannot enforce.
    options = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}
    return f"%json {json.dumps({**schema, 'x-guidance': options})}"
