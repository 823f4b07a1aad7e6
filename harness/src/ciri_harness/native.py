"""Subagent files in ciri's own format."""

import json
from pathlib import Path

import yaml

from ciri_core import Problem, Subagent


def read_subagent(path: Path, source: str) -> Subagent | Problem:
    try:
        text = path.read_text(encoding="utf-8-sig")
        fields = json.loads(text) if path.suffix.lower() == ".json" else yaml.safe_load(text)
        if isinstance(tools := fields.get("tools"), str):
            fields["tools"] = [name.strip() for name in tools.split(",")]
        fields["interrupt_on"] = {
            name: ("approve", "edit", "reject") if ask is True else ask["allowed_decisions"]
            for name, ask in fields.get("interrupt_on", {}).items()
            if ask
        }
        lines = fields["description"].splitlines()
        phrases = (line.removeprefix("Triggers:").split(",") for line in lines if line.startswith("Triggers:"))
        fields["triggers"] = [phrase.strip() for line in phrases for phrase in line]
        return Subagent(**fields, source=source, path=path)
    except (OSError, ValueError, TypeError, KeyError, AttributeError, yaml.YAMLError) as error:
        return Problem(path, 1, str(error))
