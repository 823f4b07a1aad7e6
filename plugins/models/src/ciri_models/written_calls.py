"""Finds the tool calls that a server without a tool parser leaves in a reply's text."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ciri_core import ModelError, Tool, ToolCall

from .catalog import is_listed
from .dialect import Call

_TAG = (
    r"<(?:\w+:)?(?:tool_calls?|function_calls?|tools)>|<function=|<invoke name=|\[TOOL_CALLS\]|\[TOOL_REQUEST\]"
    r"|<\|(?:python_tag|tool_call\w*)\|?>|<\|channel\|>commentary|<\uff5c(?:tool|DSML)|functools(?=\[\{)"
)
_JSON = r'(?:\[\s*)?\{\s*"(?:name|tool|function|type|id|tool_calls|arguments)"'
# A call starts a line or follows a whole sentence. Within a sentence, or as code, it is being talked about.
_START = re.compile(
    rf"(?P<code>```.*?(?:```|\Z)|`[^`\n]*`)|(?:^|(?<=[.!:\u3002\uff01\uff1a]))[ \t]*(?P<call>{_TAG}|{_JSON})",
    re.M | re.S,
)
_LAST_BLOCK = re.compile(r"(?P<lead>(?:(?!```).)*+)```\w*\n(?P<code>(?:(?!```).)*+)```\s*", re.S)
_WRAPPING = re.compile(
    r"(?:[\s;,]|</?(?:tool_calls?|function_calls?|tools)>|</function>|\[TOOL_CALLS\]|\[(?:END_)?TOOL_REQUEST\]"
    r"|<\|(?:python_tag|eom_id|tool_call)\|>|functools)*"
)
_NAME_THEN_JSON = re.compile(r"(?:<function=([\w.-]+)>|([\w.-]+)(?:\[ARGS\])?)\s*(?=\{)")
_NAME_THEN_PARAMETERS = re.compile(
    r"<function=([\w.-]+)>((?:\s*<parameter=[^>]+>.*?</parameter>)*?)\s*</function>", re.S
)
_PARAMETER = re.compile(r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>", re.S)
_ARGUMENTS = ("arguments", "parameters", "args", "input")

_Found = tuple[str, Any]


def written_calls(text: str, call: Call) -> tuple[str, tuple[ToolCall, ...]]:
    """The text before the calls that it ends with, and those. Raises `ModelError` for one that cannot be read."""
    tools, context = {tool.name: tool for tool in call.prompt.tools}, call.prompt.context
    if not tools:
        return text, ()
    searched = _unfenced(text, listed=is_listed(call.target.facts))
    for start in _START.finditer(searched):
        if not start["call"]:
            continue
        before, rest = searched[: start.start()].strip(), searched[start.start("call") :]
        tagged = bool(re.match(_TAG, rest))
        if not tagged and context and context.schema is not None:
            break  # JSON is what was asked for.
        try:
            found = list(_read(rest, tools))
        except (ValueError, RecursionError):
            found = []
        if found and (tagged or all(name in tools for name, _ in found)):
            return before, tuple(ToolCall("", name, _as_text(arguments)) for name, arguments in found)
        if not found and _looks_like_a_call(rest, tools, tagged=tagged, alone=not before):
            problem = "the model wrote a tool call as text; turn on the server's tool parser"
            raise ModelError(f"{call.target.name}: {problem}", transient=True)
        if not tagged and not before:
            break  # The answer is other JSON, and what is inside it is data.
    names = "|".join(map(re.escape, tools))
    as_python = rf"\s*\[(?:{names})\(.*\)\]|(?:.*\n)?```tool_code\n(?:print\()?(?:{names})\(.*```"
    as_xml = rf"(?:.*\n)?<({names})>\s*<.*</\1>"
    if any(re.fullmatch(rf"(?:{as_python}|{as_xml})\s*", each, re.S) for each in (text, searched)):
        raise ModelError(f"{call.target.name}: the model wrote a tool call as Python or XML", transient=True)
    return text, ()


def _unfenced(text: str, *, listed: bool) -> str:
    """A reply that is one code block may be a call. Small models also put a few words before a call's JSON."""
    block = _LAST_BLOCK.fullmatch(text)
    if block and (not block["lead"].strip() or (not listed and re.match(rf"\s*{_JSON}", block["code"]))):
        return block["lead"] + block["code"]
    return text


def _looks_like_a_call(text: str, tools: Mapping[str, Tool], *, tagged: bool, alone: bool) -> bool:
    names = "|".join(map(re.escape, tools))
    if tagged:
        prose = re.match(rf"(?:{_TAG}) +[a-z]+ ", text)
        return not prose and (alone or bool(re.search(rf"\b(?:{names})\b", text[:200])))
    return alone and bool(re.match(rf'{_JSON}\s*:\s*"(?:{names})"\s*,\s*"(?:{"|".join(_ARGUMENTS)})"', text))


def _read(text: str, tools: Mapping[str, Tool]) -> Iterator[_Found]:
    """Raises `ValueError` unless all of the text is calls."""
    decoder, position = json.JSONDecoder(strict=False), 0
    while (wrapping := _WRAPPING.match(text, position)) and (position := wrapping.end()) < len(text):
        if named := _NAME_THEN_PARAMETERS.match(text, position):
            position, given = named.end(), _PARAMETER.findall(named[2])
            yield named[1], {key: _typed(value, tools.get(named[1]), key) for key, value in given}
        elif named := _NAME_THEN_JSON.match(text, position):
            arguments, position = decoder.raw_decode(text, named.end())
            yield named[1] or named[2], arguments
        else:
            value, position = decoder.raw_decode(text, position)
            yield from _in_json(value)


def _in_json(value: object) -> Iterator[_Found]:
    match value:
        case list(items) | {"tool_calls": list(items)} if items:
            for item in items:
                yield from _in_json(item)
        case {"function": dict(inner)}:
            yield from _in_json(inner)
        case {"name": str(name), **rest} | {"tool": str(name), **rest} | {"function": str(name), **rest}:
            # With other keys, such as a description, it is about a tool and does not call it.
            if len(keys := rest.keys() - {"type", "id"}) != 1 or (key := keys.pop()) not in _ARGUMENTS:
                raise ValueError
            yield name, rest[key]
        case _:
            raise ValueError


def _typed(value: str, tool: Tool | None, parameter: str) -> Any:
    """A parameter's tag holds text as it is, and anything else as JSON."""
    schema = tool.schema.get("properties", {}).get(parameter) if tool else None
    branches = [schema, *schema.get("anyOf", ())] if isinstance(schema, dict) else []
    if any(isinstance(branch, dict) and "string" in branch.get("type", "") for branch in branches):
        return value
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        return value


def _as_text(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
