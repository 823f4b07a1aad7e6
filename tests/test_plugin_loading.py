from ciri_core.testing import call

HEAD = "from ciri_core import *\n"
UNLOADABLE = {
    "syntax": ("def broken(:", "SyntaxError"),
    "missing": ("import no_such_module", "no_such_module"),
    "sibling": ("import ciri_absent", "needs the package that provides ciri_absent"),
    "exits": ("import sys; sys.exit(7)", "SystemExit"),
    "misspelt": ("@hookimpl\ndef ciri_tool(): ...", "ciri_tool is not a hook"),
    "unmarked": ("def ciri_tools(): ...", "lacks the @hookimpl"),
    "async": ("@hookimpl\nasync def ciri_tools(): ...", "ciri_tools is async"),
    "future": ("CIRI_API = 99", "needs plugin API 99"),
    "half": (
        "@hookimpl\ndef ciri_gate(): return 'half-loaded'\n@hookimpl\ndef ciri_tools(nonsense): ...",
        "nonsense",
    ),
}
MISBEHAVING = {
    "prints": ("print('hello from a plugin')", "printed: hello from a plugin"),
    "raises": ("@hookimpl\ndef ciri_subagents(): raise KeyError('x')", "failed in ciri_subagents: KeyError"),
    "mistyped": ("@hookimpl\ndef ciri_tools(): return ['ls']", "returned str, not Tool or Toolset"),
    "hollow": ("@hookimpl\ndef ciri_subagents(): return Subagent('z', None, '')", "must have text as its name"),
    "watcher": ("@hookimpl\ndef ciri_event(): 1 / 0", "failed in ciri_event: ZeroDivisionError"),
    "misroutes": ("@hookimpl\ndef ciri_route(): return lambda: 3", "failed in ciri_route"),
}
WORKING = """
@tool(effects=())
async def greet(context, name: str):
    print("noise")
    return f"hello {name}"

@hookimpl
def ciri_tools():
    return [greet]
"""


def test_each_broken_plugin_is_reported_once_and_the_rest_work(ciri, model):
    for name, (source, _) in (UNLOADABLE | MISBEHAVING | {"working": (WORKING, "")}).items():
        ciri.plugin(name, HEAD + source)
    model.script(call("greet", name="you"), lambda request: request.last)

    run = ciri("do", "go")

    assert (run.code, run.stdout) == (0, "hello you\n")
    for name, (_, cause) in (UNLOADABLE | MISBEHAVING).items():
        assert run.stderr.count(f"The plugin {name} ") == 1
        assert cause in run.stderr
    assert "Traceback" not in run.stderr
    statuses = {plugin["name"]: plugin["status"] for plugin in ciri("plugins", "list", "--json").json}
    assert {name for name, status in statuses.items() if status != "loaded"} == set(UNLOADABLE)


def test_only_core_settings_disable_a_plugin(ciri):
    ciri.settings(plugins={"disabled": ["general"]})
    ciri.write(".ciri/settings.json", {"plugins": {"disabled": ["explore"]}})
    run = ciri("agents", "list", "--json")
    assert {"explore", "general"} & {agent["name"] for agent in run.json} == {"explore"}
    assert "only core settings can disable" in run.stderr
