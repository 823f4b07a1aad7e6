"""The one place where secrets are taken out of text."""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote

HIDDEN = "[secret]"

_SHORTEST = 6
# Hiding these would garble ordinary text, and protect nothing.
_PLACEHOLDER = re.compile(
    r"(pass(word|wd)?|secret|token|change.?(me|it)|example|default|dummy|test(ing)?|admin|root|guest|postgres(ql)?"
    r"|mysql|mariadb|redis|mongo(db)?|ollama|lm-studio|not.?needed|localhost|development|production|disabled|enabled"
    r"|x+|\*+|(your|my)[_-]?(api)?[_-]?(key|token|secret|password)([_-]here)?|\$[A-Z_]+|[$%]?[{<(].*|%s)|.*\[secret].*",
    re.IGNORECASE,
)
_USER_IN_URL = re.compile(r"(?<=://)([^\s/:@\"'\\]*)(?::([^\s/\"'\\]*))?(?=@[\w\[])")
_IN_PRIVATE_KEY = re.compile(r"(PRIVATE KEY(?: BLOCK)?-----)(?:[\w+/=\s:,]|\\[nr]|-(?!-)){40,}")


class Secrets:
    def __init__(self) -> None:
        #: Each spelling with what replaces it, the longest first in case one holds another.
        self._known: dict[str, str] = {}

    def add(self, value: str, after: str = "") -> None:
        if value and value not in self._known and (after or not _is_ordinary(value)):
            spellings = {value, quote(value, safe="", errors="replace"), json.dumps(value)[1:-1]}
            known = self._known | {after + spelling: after + HIDDEN for spelling in spellings}
            self._known = dict(sorted(known.items(), key=lambda pair: -len(pair[0])))

    def redact(self, text: str) -> str:
        if len(text) < _SHORTEST:
            return text
        for secret, hidden in self._known.items():
            if secret in text:
                # A short one may also be the start or the end of an ordinary word or number.
                pattern = rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])" if len(secret) < 12 else re.escape(secret)
                text = re.sub(pattern, hidden.replace("\\", r"\\"), text)
        if "://" in text:
            text = _USER_IN_URL.sub(_without_password, text)
        return _IN_PRIVATE_KEY.sub(rf"\1\n{HIDDEN}\n", text) if "PRIVATE KEY" in text else text

    def redact_json(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: self.redact_json(item, name) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.redact_json(item) for item in value]
        if not isinstance(value, str) or key == "base64":
            return value
        if key == "arguments" and value.startswith("{"):  # A tool call's, which must stay JSON.
            with suppress(ValueError):
                given = json.loads(value)
                return value if (hidden := self.redact_json(given)) == given else json.dumps(hidden)
        return self.redact(value)


def _is_ordinary(value: str) -> bool:
    return len(value) < _SHORTEST or bool(_PLACEHOLDER.fullmatch(value))


def _without_password(match: re.Match[str]) -> str:
    user, password = match.groups()
    if len(user) >= 16 and re.search(r"\d", user):  # A token may stand in the name's place.
        return HIDDEN
    return f"{user}:{HIDDEN}" if password and not _PLACEHOLDER.fullmatch(password) else match[0]
