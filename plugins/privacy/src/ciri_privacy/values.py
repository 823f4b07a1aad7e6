"""Picks the secrets out of a file's text. Hiding a setting such as `production` would garble all that a model reads."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_SECRET_WORD = re.compile(
    r"\w*(secret|passwd|password|passphrase|token|apikey)|pass|pwd|key|credentials?|auth|authorization|cookie|pat|salt"
    r"|webhook|dsn"
)
_ABOUT_A_SECRET = re.compile(
    r"file|path|dir|sock|name|type|id|env|ttl|expiry|header|method|mode|provider|host|domain|port|user|enabled|length"
    r"|url|uri|endpoint|prefix|region|arn|algorithm|helper|\d+"
)
# `NAME=value` and `"name": "value"`, and `--name value` in a line or a list. Values may hold further pairs.
_PAIR = re.compile(
    r"""(?<![\w.-])(?P<before>(?P<name>(?P<flag>--)?[\w.-]{1,80})["']?(?:[ \t]*[=:][ \t]*|(?(flag),?\s+|(?!)))"""
    r"""(?P<quote>["'])?)"""
    r"""(?=(?P<value>(?(quote)(?:\\.|(?!(?P=quote))[^\\\n]){1,4000}|\S{1,4000}(?: +[^#\s]\S{0,200}){0,9})))"""
)
_BY_PLACE = re.compile(r"://[^\s/:@]*:([^\s/]+)@|\bpassword[ \t]+([^=:\s]\S*)|^(?:[^:=\s]+:){4}(\S+)\r?$", re.MULTILINE)
_TOKEN = re.compile(r"[\w+/-]{12,}=*")
_RANDOM = re.compile(r"(?=[a-zA-Z]*\d)(?=\d*[a-zA-Z])[a-zA-Z\d]{12}")
_ORDINARY = re.compile(r".{0,7}|[a-z]+|[\d.]+|.*(localhost|127\.0\.0\.1).*")


class Found(NamedTuple):
    value: str
    #: The text before it, where only that tells it from ordinary text.
    after: str = ""


def names_a_secret(name: str) -> bool:
    words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    if words in (["pwd"], ["key"]) or "public" in words or not any(map(_SECRET_WORD.fullmatch, words)):
        return False
    return "webhook" in words or not _ABOUT_A_SECRET.fullmatch(words[-1]) or (words[-1].isdigit() and words[0] != "git")


def in_variable(name: str, value: str) -> Iterator[Found]:
    if names_a_secret(name) and not value.startswith(("/", "~/", "./", "$")):
        yield Found(re.sub(r"(?i)^(bearer|basic|token) +", "", value))
    yield from (Found(password) for password, _, _ in _BY_PLACE.findall(value) if password)


def in_settings(text: str) -> Iterator[Found]:
    """For a file that is not private itself: only what is named as a secret."""
    for pair in _PAIR.finditer(text):
        yield from in_variable(pair["name"], pair["value"])


def in_private_file(text: str) -> Iterator[Found]:
    # A database in development often has its user's or its own name as the password.
    pairs = list(_PAIR.finditer(text))
    ordinary = {pair["value"] for pair in pairs if not names_a_secret(pair["name"]) and pair["value"].isalpha()}
    for pair in pairs:
        name, value = pair["name"], pair["value"]
        yield from (found for found in in_variable(name, value) if found.value not in ordinary)
        is_variable = name.isupper() and "=" in pair["before"]
        if is_variable and (names_a_secret(name) or not _ORDINARY.fullmatch(value)):
            yield Found(value, pair["before"])
    yield from (Found(value) for groups in _BY_PLACE.findall(text) for value in groups if value not in ordinary)
    yield from (Found(token) for token in _TOKEN.findall(text) if _RANDOM.search(token))
