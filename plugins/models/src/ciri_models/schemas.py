"""A tool's JSON Schema without references, for servers that refuse loops of them or skip them altogether."""

from collections.abc import Mapping
from itertools import count
from typing import Any
from urllib.parse import unquote

# The keywords that hold one schema or a list of them, and those that hold schemas by name.
_INNER = (
    "items",
    "prefixItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "contains",
    "if",
    "then",
    "else",
    "propertyNames",
)
_NAMED = ("properties", "patternProperties", "dependentSchemas")
# References that lead to references can make a small schema huge.
_MOST_REFERENCES = 200


def written_out(root: Mapping[str, Any]) -> dict[str, Any]:
    """Where a reference leads back to itself, any value is allowed. The tool still checks what it is given."""
    followed = count()

    def write(node: Any, within: tuple[str, ...]) -> dict[str, Any]:
        if not isinstance(node, Mapping):
            return {}
        written: dict[str, Any] = {}
        if isinstance(reference := node.get("$ref"), str):
            target = _target(reference, root)
            if reference not in within and next(followed) < _MOST_REFERENCES:
                written = write(target, (*within, reference))
            elif target.get("type") == "object":
                written = {"type": "object"}
        for key, value in node.items():
            if key in _NAMED and isinstance(value, Mapping):
                written[key] = {name: write(item, within) for name, item in value.items()}
            elif key in _INNER and isinstance(value, list):
                written["prefixItems" if key == "items" else key] = [write(item, within) for item in value]
            elif key in _INNER and value is not False:
                written[key] = write(value, within)
            elif not key.startswith("$") and key != "definitions":
                written[key] = value
        return written

    return write(root, ("#",))


def _target(reference: str, root: Any) -> Mapping[str, Any]:
    if not (reference == "#" or reference.startswith("#/")):
        return {}
    try:
        for step in unquote(reference).split("/")[1:]:
            root = root[int(step) if isinstance(root, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return {}
    return root if isinstance(root, Mapping) else {}
