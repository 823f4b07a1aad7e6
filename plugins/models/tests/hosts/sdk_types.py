"""Checks a request against the `TypedDict`s of a provider's SDK. Unknown fields are refused."""

import typing
from collections import abc
from functools import cache
from types import NoneType, UnionType

from typing_extensions import get_type_hints, is_typeddict

_WRAPPERS = (typing.Required, typing.NotRequired, typing.Annotated)


def misfit(value, kind, where="body"):
    """Why the value is not of this type, or nothing."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in _WRAPPERS:
        return misfit(value, arguments[0], where)
    if origin in (typing.Union, UnionType):
        problems = []
        for branch in arguments:
            if not (problem := misfit(value, branch, where)):
                return ""
            problems.append(problem)
        return max(problems, key=lambda problem: (".type:" not in problem, problem.index(":")))
    if origin is typing.Literal:
        return "" if value in arguments else f"{where}: Input should be one of {arguments}"
    if is_typeddict(kind):
        return _misfit_of_fields(value, _fields(kind), where) if isinstance(value, dict) else f"{where}: no object"
    if origin in (dict, abc.Mapping):
        return "" if isinstance(value, dict) else f"{where}: no object"
    if origin:
        if not isinstance(value, list):
            return f"{where}: no list"
        return next(filter(None, (misfit(item, arguments[0], f"{where}.{i}") for i, item in enumerate(value))), "")
    return "" if kind is typing.Any or isinstance(value, kind or NoneType) else f"{where}: no {kind}"


def _misfit_of_fields(value, fields, where):
    for name in sorted(value, key=lambda name: name != "type"):
        if name not in fields:
            return f"{where}.{name}: Extra inputs are not permitted"
        if problem := misfit(value[name], fields[name], f"{where}.{name}"):
            return problem
    missing = (
        name for name, kind in fields.items() if typing.get_origin(kind) is typing.Required and name not in value
    )
    return next((f"{where}.{name}: Field required" for name in missing), "")


@cache
def _fields(kind):
    return get_type_hints(kind, include_extras=True)
