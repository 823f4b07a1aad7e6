"""Strict JSON, and JSON Schema checks. jsonschema is imported on first use, as most requests never need it."""

import json
from collections.abc import Mapping
from itertools import islice
from typing import Any

from .text import excerpt


def parse_json(text: str) -> Any:
    """Raises `ValueError` for all that other programs would not read, such as `NaN`."""

    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not a JSON value")

    try:
        return json.loads(text, parse_constant=refuse)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def violations(value: Any, schema: Mapping[str, Any]) -> str:
    """The first few ways in which the value breaks the schema, or nothing."""
    from jsonschema.validators import Draft202012Validator, validator_for
    from referencing import Registry

    # An empty registry keeps a `$ref` from being fetched over the network.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    errors = islice(validator.iter_errors(value), 5)
    return "; ".join(f"{error.json_path}: {excerpt(error.message, 300)}" for error in errors)


def schema_problem(schema: Any) -> str:
    """Why this is not a JSON Schema, or nothing."""
    from jsonschema import SchemaError
    from jsonschema.validators import Draft202012Validator, validator_for

    if not isinstance(schema, Mapping):
        return "a schema must be a JSON object"
    try:
        validator_for(schema, Draft202012Validator).check_schema(dict(schema))
    except SchemaError as error:
        return f"{error.json_path}: {excerpt(error.message, 300)}"
    return ""
