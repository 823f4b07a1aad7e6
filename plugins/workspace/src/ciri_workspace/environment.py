"""The variables that a command gets."""

import re
from collections.abc import Mapping

from ciri_core import Context

# These would make a command mean something other than what was judged.
_SHELL_SETTINGS = re.compile("BASHOPTS|SHELLOPTS|CDPATH|GLOBIGNORE|POSIXLY_CORRECT|RIPGREP_CONFIG_PATH|GREP_OPTIONS")
_SHELL_CODE = re.compile("BASH_ENV|BASH_FUNC_.*")
# git refuses to run with only some of its GIT_CONFIG_* variables.
_CREDENTIAL = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|(^|_)AUTH(_|$)|GIT_CONFIG_COUNT", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^/@:\s]*:[^/@\s]*@")
# Nobody is there to answer. git goes on with the text that it proposes, and a command can still set its own editor.
_UNATTENDED = {
    "GIT_EDITOR": "echo No editor was opened, as GIT_EDITOR was not given, for >&2",
    "GIT_SEQUENCE_EDITOR": "echo No editor was opened, as GIT_SEQUENCE_EDITOR was not given, for >&2",
    **dict.fromkeys(["EDITOR", "VISUAL", "HGEDITOR", "SVN_EDITOR", "JJ_EDITOR", "GH_EDITOR", "KUBE_EDITOR"], "false"),
    **dict.fromkeys(["PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER", "AWS_PAGER"], "cat"),
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}


def environment(context: Context, *, sandboxed: bool) -> dict[str, str]:
    as_in_shell = context.approved or context.mode == "full"

    def is_kept(name: str, value: str) -> bool:
        if sandboxed and (_CREDENTIAL.search(name) or _PASSWORD_IN_URL.search(value)):
            return False
        if _SHELL_CODE.fullmatch(name):
            return as_in_shell or context.granted
        return as_in_shell or not _SHELL_SETTINGS.fullmatch(name)

    given = {**context.app.command_env(), **_UNATTENDED, **context.workspace.env}
    env = {name: value for name, value in given.items() if is_kept(name, value)}
    # Python holds back what it prints to a pipe, so a server would seem silent and a timeout would lose it.
    env.setdefault("PYTHONUNBUFFERED", "1")
    return env


def with_git_settings(env: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """They beat git's files, and yield to a command's own `git -c`."""
    count = int(given) if (given := env.get("GIT_CONFIG_COUNT", "")).isdecimal() else 0
    added = {"GIT_CONFIG_COUNT": str(count + len(settings))}
    for number, (key, value) in enumerate(settings.items(), count):
        added |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return {**env, **added}
