"""What can be known of a draft without running it, and so before the user is asked."""

import ast
from fnmatch import fnmatch

from ciri_core import ToolError, UsageError, read_json
from ciri_harness.drafts import Draft, Scope
from ciri_mcp.definitions import Folder
from ciri_mcp.discovery import find_toolkits
from ciri_mcp.folders import read_folder
from ciri_mcp.names import toolkit_name


def check(draft: Draft, scope: Scope) -> Folder:
    """The draft as a toolkit. Raises `ToolError` with all that there is to mend."""
    _check_name(draft, scope)
    try:
        folder = read_folder(draft.app, draft.path)
    except UsageError as error:
        raise ToolError(f"Not installed. {str(error).replace(f'{draft.app.folders.root}/', '')}") from None
    problems = _python_problems(draft) if folder.language == "python" else _node_problems(draft)
    if problems:
        raise ToolError("\n".join(["Not installed. Mend these, then install it again:", *problems]))
    return folder


def _check_name(draft: Draft, scope: Scope) -> None:
    if toolkit_name(draft.name) != draft.name:
        raise ToolError("Not installed. The name starts every tool's name, so keep it to 32 characters.")
    for other in find_toolkits(draft.app):
        comes_first = other.path.name == "settings.json" or (other.source, scope) == ("core", "project")
        if other.name == draft.name and other.state != "untrusted" and comes_first:
            remedy = "Choose another name" + (", or replace that one with scope core." if other.path.is_dir() else ".")
            raise ToolError(f"Not installed. The toolkit of the same name in {other.path} would hide it. {remedy}")


def _python_problems(draft: Draft) -> list[str]:
    modules = {path: source for path, source in draft.files.items() if path.suffix == ".py"}
    problems = []
    for path, source in modules.items():
        try:
            ast.parse(source)
        except (SyntaxError, ValueError) as error:
            line, cause = getattr(error, "lineno", None) or 1, error.args[0]
            problems.append(f"{draft.app.folders.show(path)}:{line}: {cause}")
    if not any(fnmatch(path.name, "test_*.py") or fnmatch(path.name, "*_test.py") for path in modules):
        problems.append("It has no tests. Add tests/test_tools.py, which calls each tool through an MCP client.")
    return problems


def _node_problems(draft: Draft) -> list[str]:
    scripts = read_json(draft.path / "package.json").get("scripts")
    if isinstance(scripts, dict) and scripts.get("test"):
        return []
    return ['package.json has no "test" script. Add one that calls each tool through an MCP client.']
