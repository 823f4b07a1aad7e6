"""What `ciri agents` and `ciri skills` say, as plain text and as JSON."""

import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ciri_core import App, Problem, Subagent, Thread, UsageError, one_line, printable

from .skills import list_skills

_LIMITS = ("isolation", "check", "max_steps", "token_budget", "max_cost_usd", "timeout_seconds")


class AgentReport:
    def __init__(self, app: App) -> None:
        self._app = app
        _ = app.settings  # Wrong settings are an error of their own, not a plugin's failure.
        self._roster = app.roster()
        self.problems: list[Problem] = self._roster.problems

    def rows(self, agents: Sequence[Subagent] | None = None) -> list[dict[str, Any]]:
        agents = self._roster.subagents if agents is None else agents
        hides: dict[Subagent, list[str]] = {}
        for hidden, winner in self._roster.hidden.items():
            hides.setdefault(winner, []).append(self._where(hidden))
        return [
            {
                "name": agent.name,
                "description": agent.description,
                "source": agent.source,
                "path": agent.path and str(agent.path),
                "model": agent.model,
                "effort": agent.effort,
                "tools": grant.tools,
                "unknown_tools": grant.unknown,
                "narrowed_to": [rule for rule in agent.tools or () if "(" in rule],
                "denied": [rule for rule in agent.without_tools if "(" in rule],
                "read_only": agent.read_only,
                "interrupt_on": agent.interrupt_on,
                "listed": agent.listed,
                **{field: getattr(agent, field) for field in ("aliases", "triggers", "examples", "skills", *_LIMITS)},
                "hides": hides.get(agent, []),
            }
            for agent, grant in zip(agents, Thread(self._app).grants(agents), strict=True)
        ]

    def listing(self) -> str:
        table = _table([(agent.name, agent.source, agent.description) for agent in self._roster.subagents])
        return _paragraphs(table, self._hiding())

    def details(self, name: str) -> dict[str, Any]:
        if not (agent := self._roster.find(name)):
            raise UsageError(self._roster.explain_missing(name))
        remarks = [str(problem) for problem in self.problems if problem.path == agent.path]
        more = {"output_schema": agent.output_schema, "remarks": remarks, "system_prompt": agent.system_prompt}
        return self.rows([agent])[0] | more

    def show(self, name: str) -> str:
        details = self.details(name)
        prompt = details.pop("system_prompt")
        details |= {"model": details["model"] or "its parent's", "tools": details["tools"] or "none"}
        details["listed"] = None if details["listed"] else "no, it runs only when named"
        return _paragraphs([f"{key}: {_plain(value)}" for key, value in details.items() if value], [prompt])

    def check(self) -> str:
        """Every problem and remark, by file, and a count."""
        agents = [agent for agent in (*self._roster.subagents, *self._roster.hidden) if agent.path]
        if not (problems := [*self.problems, *self._missing(agents)]) and not agents:
            return "There are no subagent files. Add one as .ciri/subagents/NAME.yaml."
        problems.sort(key=lambda problem: (not problem.fatal, problem.path, problem.line))
        failed = sum(problem.fatal for problem in problems)
        summary = f"{len(agents)} loaded, {failed} did not."
        return _paragraphs([_describe(self._app, problem) for problem in problems], self._hiding(), [summary])

    def _missing(self, agents: Sequence[Subagent]) -> Iterable[Problem]:
        skills = list_skills(self._app)[0] if any(agent.skills for agent in agents) else []
        known = {name.casefold() for skill in skills for name in (skill.name, skill.folder.name)}
        for agent, grant in zip(agents, Thread(self._app).grants(agents), strict=True):
            absent = {"tools": grant.unknown, "skills": [name for name in agent.skills if name.casefold() not in known]}
            for key, names in absent.items():
                if names and agent.path:
                    cause = f"these {key} are not installed, so it goes without: {one_line(', '.join(names), 300)}"
                    yield Problem(agent.path, getattr(agent, "line", lambda key: 1)(key), cause, fatal=False)

    def _hiding(self) -> list[str]:
        return [f"{self._where(hidden)} is hidden by {self._where(by)}" for hidden, by in self._roster.hidden.items()]

    def _where(self, agent: Subagent) -> str:
        return self._app.folders.show(agent.path) if agent.path else f"the {agent.source} subagent {agent.name}"


class SkillReport:
    def __init__(self, app: App) -> None:
        self._app = app
        self._skills, self.problems = list_skills(app)

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "name": s.name,
                "description": s.description,
                "source": s.source,
                "path": str(s.folder),
                "listed": s.listed,
            }
            for s in self._skills
        ]

    def listing(self) -> str:
        table = _table([(skill.name, skill.source, skill.description) for skill in self._skills])
        remarks = [_describe(self._app, problem) for problem in self.problems if not problem.fatal]
        return _paragraphs(table or ["There are no skills. Add one as .ciri/skills/NAME/SKILL.md."], remarks)


def _describe(app: App, problem: Problem) -> str:
    kind = "error" if problem.fatal else "note"
    return f"{app.folders.show(problem.path)}:{problem.line}: {kind}: {problem.cause}"


def _table(rows: Sequence[tuple[str, str, str]]) -> list[str]:
    names = min(max((len(name) for name, _, _ in rows), default=0), 32)
    sources = max((len(source) for _, source, _ in rows), default=0)
    room = max(shutil.get_terminal_size((120, 24)).columns - names - sources - 5, 30)
    return [f"{name:{names}}  {source:{sources}}  {one_line(text, room)}" for name, source, text in rows]


def _paragraphs(*groups: Sequence[str]) -> str:
    return printable("\n\n".join("\n".join(lines) for lines in groups if lines))


def _plain(value: Any) -> str:
    if isinstance(value, Mapping):
        return json.dumps(value, ensure_ascii=False)
    return ", ".join(value) if isinstance(value, list | tuple) else "yes" if value is True else str(value)
