"""Nothing private reaches the model, the journal, saved results or the events, and ordinary work asks no more."""

import shutil
import subprocess
from pathlib import Path

import pytest

from ciri_core.testing import call, require

KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
FILES = {
    ".env": "NODE_ENV=production\nDB_PASSWORD=Sonnenblume\n",
    "api/.env.production": "STRIPE_KEY=live-key-of-production\n",
    "server.pem": f"-----BEGIN PRIVATE KEY-----\n{KEY_LINE}\n-----END PRIVATE KEY-----\n",
    "id_rsa": f"-----BEGIN OPENSSH PRIVATE KEY-----\n{KEY_LINE[::-1]}\n-----END OPENSSH PRIVATE KEY-----\n",
    ".npmrc": "//registry.example.com/:_authToken=token-for-the-registry\n",
    "terraform.tfstate": '{"resources": [{"password": "kept-in-the-state"}]}\n',
    "config/credentials.json": '{"client_secret": "secret-of-the-client"}\n',
}
VALUES = ["Sonnenblume", "live-key-of-production", KEY_LINE, KEY_LINE[::-1]]
VALUES += ["token-for-the-registry", "kept-in-the-state", "secret-of-the-client"]


def run(command, **more):
    return call("execute", command=command, **more)


@pytest.fixture(scope="session")
def path_without_bwrap(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for program in (*Path("/usr/bin").iterdir(), *Path("/bin").iterdir()):
        if program.name != "bwrap" and not (folder / program.name).is_symlink():
            (folder / program.name).symlink_to(program)
    return folder


@pytest.fixture
def sandbox():
    works = shutil.which("bwrap") and not subprocess.call(["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"])
    require(works, "a working bubblewrap")


@pytest.fixture(params=["sandbox", "no sandbox"])
def either(request, ciri):
    if request.param == "sandbox":
        request.getfixturevalue("sandbox")
    else:
        ciri.env["PATH"] = f"{ciri.executable.parent}:{request.getfixturevalue('path_without_bwrap')}"
    return request.param


@pytest.fixture(autouse=True)
def project(ciri):
    ciri.settings(routing={"handoff": False}, downloads="never")
    ciri.write(ciri.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
    for name, text in {**FILES, "app.py": "def answer():\n    return 41\n", ".env.example": "DB_PASSWORD=\n"}.items():
        ciri.write(name, text)


@pytest.fixture
def git(ciri):
    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=ciri.project, env=ciri.env, text=True)

    git("init", "-q")
    return git


@pytest.fixture
def do(ciri, model):
    """Runs one request, checks that no value got anywhere, and returns the tools' results."""

    def do(*steps, flags=(), hidden=(), request="Go.", code=0, **options):
        model.script(*steps, "Done.")
        ran = ciri("do", request, "--json", *flags, **options)
        kept = [file for file in ciri.core.rglob("*") if file.is_file() and file.name != "settings.json"]
        kept = [file for file in kept if not {"undo", "snapshots"} & set(file.parts)]  # Undo needs files as they were.
        places = {str(file): file.read_bytes().decode(errors="replace") for file in kept}
        places |= {"model": str([each.body for each in model.requests]), "events": ran.stdout, "errors": ran.stderr}
        assert [(place, value) for place in places for value in (*VALUES, *hidden) if value in places[place]] == []
        assert ran.code == code, (ran.stderr, model.requests[-1].results)
        return model.requests[-1].results

    return do


@pytest.mark.parametrize("mode", ["ask", "workspace"])
def test_reading_a_private_file_asks(ciri, do, either, mode):
    (ciri.project / "notes").symlink_to(".env")
    reads = [call("read_file", file_path=name) for name in (*FILES, "notes")]
    reads += [
        call("grep", pattern=".", path=".env"),
        call("execute_script", language="bash", script_content="cat .env"),
    ]
    reads += map(
        run, ("cat .env", "head -5 id_rsa", "base64 < .env", "xxd server.pem", "cd api && sed p .env.production")
    )
    reads += map(run, ("sh -c 'base64 .env'", "awk 1 notes", "cp .env a.txt", "for n in 1; do rev .npmrc; done"))
    assert [text for text in do(reads, flags=["--mode", mode], code=4) if "needs approval" not in text] == []


def test_files_that_only_look_private_are_read_unasked(ciri, do):
    files = {
        "web/.npmrc": "save-exact=true\n//example.com/:_authToken=${NPM_TOKEN}\n",
        "ca.pem": f"-----BEGIN CERTIFICATE-----\n{KEY_LINE.lower()}\n",
        "id_rsa.pub": "ssh-rsa AAAA",
        "prod.tfvars": 'size = "large"',
        ".envrc": "use flake",
        "src/env.ts": "a",
    }
    for name, text in files.items():
        ciri.write(name, text)
    *results, absent = do([call("read_file", file_path=name) for name in (*files, ".env.example", "web/.env")])
    assert all(text.startswith("1\t") and "[secret]" not in text for text in results) and "does not exist" in absent


def test_searches_leave_private_files_out_and_say_so(ciri, do, either):
    searches = [call("grep", pattern="."), call("glob", pattern="*"), call("ls")]
    searches += map(run, ("grep -rn . .", "rg -uu . .", "grep -rn -- .", "grep -s . *"))
    for text in do(searches):
        found, _, note = text.partition("[Left out as private: ")
        assert "app.py" in found and "id_rsa" in note
        assert not any(word in found for word in ("id_rsa", "tfstate", "NODE_ENV", ".npmrc")), text
    assert do(run("grep -r --include=*.py -c . ."))[0].startswith("./app.py:2\n[Left out")


@pytest.mark.parametrize("flags", [["--mode", "workspace"], ["--allow", "execute"]])
def test_a_sweep_that_only_reads_does_not_get_them(do, sandbox, flags):
    sweeps = ("find . -type f | xargs cat", "cat * .env*", "grep -R . .", "find . -type f -exec head {} +")
    for text in do([*map(run, (*sweeps, "for f in * .e*; do cat $f; done"))], flags=flags):
        assert "return 41" in text and "[Left out as private" in text
        assert "[secret]" not in text and "NODE_ENV" not in text


def test_under_yes_they_are_read_with_their_values_hidden(ciri, do, either):
    ciri.write(".ciri/drafts/toolkits/mail/.env", "MAIL_TOKEN=token-in-a-draft\n")
    reads = [call("read_file", file_path=name) for name in (*FILES, ".ciri/drafts/toolkits/mail/.env")]
    commands = (
        "grep -rn . .; seq 20000",
        "tail -n +2 server.pem",
        "echo NEW_KEY=made-$((6*7))-now > .env.new; cat .env.*",
    )
    results = do([*reads, *map(run, commands)], flags=["--yes"], hidden=["token-in-a-draft", "made-42-now"])
    assert results[0] == "1\tNODE_ENV=production\n2\tDB_PASSWORD=[secret]"
    assert all("[secret]" in text for text in results) and list(ciri.core.glob("results/*/*.log"))


def test_an_attached_file_and_a_pasted_value_are_hidden_too(do, model):
    do(request="Why does Sonnenblume not work? See @files:.env")
    assert "NODE_ENV=production" in model.requests[-1].last


def test_tokens_in_remotes_settings_and_variables_are_hidden(ciri, do, git):
    tokens = ["ghp_inTheRemote", "in-the-mcp-file", "in-a-settings-header", "in-the-environment", "inTheProxyUrl"]
    git("remote", "add", "origin", f"https://{tokens[0]}@example.com/a.git")
    ciri.write(".mcp.json", {"mcpServers": {"a": {"command": "true", "env": {"SERVICE_TOKEN": tokens[1]}}}})
    server = {"url": "http://127.0.0.1/unused", "headers": {"Authorization": f"Bearer {tokens[2]}"}}
    ciri.write(".ciri/settings.json", {"toolkits": {"b": server}})
    env = {"GITHUB_TOKEN": tokens[3], "BROKER": f"amqp://me:{tokens[4]}@queue"}
    steps = [run("git remote -v"), run("cat .mcp.json"), call("read_file", file_path=".ciri/settings.json")]
    results = do([*steps, run("env")], flags=["--allow", "execute(env)"], hidden=tokens, env=env)
    assert all("[secret]" in text for text in results) and "GITHUB_TOKEN=[secret]" in results[-1]


def test_gits_history_does_not_show_earlier_values(ciri, do, git, either):
    ciri.write(".env", "DB_PASSWORD=the-earlier-one\n")
    ciri.write("old/.env", "OLD_TOKEN=in-a-deleted-file\n")
    git("add", ".")
    git("commit", "-qm", "Start")
    git("rm", "-rq", "old")
    git("commit", "-qm", "Remove")
    ciri.write(".env", FILES[".env"])
    commands = ("git diff", "git log -p", "git log -p | grep DB_", "git grep DB_ HEAD", "git show HEAD:.env")
    diff, *_, named = do([*map(run, commands)], hidden=["the-earlier-one", "in-a-deleted-file"], code=4)
    assert "[Left out as private: .env." in diff and "needs approval" in named


def test_an_applications_tests_load_its_env_in_the_sandbox_but_not_its_keys(ciri, do, sandbox):
    ciri.write("show.py", "import os; print(len(value := os.environ['DB_PASSWORD']), value)")
    loads = ["set -a; source .env && python show.py", "export $(grep -v '^#' .env | xargs) && python show.py"]
    loads.append("python -c 'import dotenv; dotenv.load_dotenv(\".env\"); import show'")
    ciri.write("runner", '#!/bin/sh\nset -a; . "./${1#*=}"; python show.py').chmod(0o755)
    loads.append("./runner --env-file=.env")
    others = [
        f"python -c 'print(open({arguments}))'" for arguments in ('"id_rsa"', '"terraform.tfstate"', '".env", "w"')
    ]
    results = do([*map(run, (*loads, *others))], flags=["--mode", "workspace"])
    assert results[:4] == ["11 [secret]"] * 4
    assert all("Error" in text and "outside_sandbox" in text for text in results[4:])
    assert (ciri.project / ".env").read_text() == FILES[".env"]


@pytest.mark.parametrize("mode", ["ask", "workspace"])
def test_an_ordinary_coding_request_asks_nothing_for_them(ciri, do, git, either, mode):
    ciri.write(".gitignore", ".env\n__pycache__\n")
    ciri.write("certs/test.key", FILES["server.pem"])
    ciri.write("check.py", "import app; print(app.answer(), len(open('certs/test.key').read() + open('.env').read()))")
    git("add", ".gitignore", ".npmrc", "certs", "app.py", "check.py")
    git("commit", "-qm", "Start")
    looks = ("ls -la * .env", "grep -rn answer .", "rg answer", "find . -name '*.py'", "test -f .env", "git log -p")
    # The edit and the test run need these rules wherever they would ask in a project with no private file.
    flags = ["--mode", mode, *(["--allow", "edit_file(app.py)"] if mode == "ask" else [])]
    flags += [] if (mode, either) == ("workspace", "sandbox") else ["--allow", "execute(python check.py)"]
    *looked, _, checked, status, diff = do(
        [*map(run, looks), call("grep", pattern="answer"), call("read_file", file_path="app.py")],
        call("edit_file", file_path="app.py", old_string="41", new_string="42"),
        run("python check.py && git status --short -uno"),
        [run("git status --short"), run("git diff HEAD -- .")],
        flags=flags,
    )
    assert not any("exit code" in text for text in looked)
    assert checked == f"42 {len(FILES['server.pem'] + FILES['.env'])}\n M app.py"
    assert status == git("status", "--short").rstrip() and diff == git("diff").rstrip()


def test_no_write_puts_the_mark_in_a_values_place(ciri, do):
    config = ciri.write("config.py", 'PASSWORD = "Sonnenblume"\nPORT = 1\n')
    marked = 'PASSWORD = "[secret]"\nPORT = 2\n'
    writes = [call("write_file", file_path=name, content=marked) for name in ("config.py", "copy.py", ".env")]
    writes += [run(f"cat > config.py <<'E'\n{marked}E"), call("execute_script", script_content=f"print({marked!r})")]
    around = call("edit_file", file_path="config.py", old_string="= 1", new_string="= 2")
    _, *refused, _ = do(call("read_file", file_path="config.py"), writes, around, flags=["--yes"])
    assert all("hidden from you" in text for text in refused)
    assert config.read_text() == 'PASSWORD = "Sonnenblume"\nPORT = 2\n' and not (ciri.project / "copy.py").exists()


def test_what_the_model_itself_writes_reaches_the_file(ciri, do):
    texts = {"a.py": 'URL = "postgres://tester:s3cr3t-pw@db/test"\n', "b.md": "Logs show [secret] for a key.\n"}
    do(
        [call("write_file", file_path=name, content=text) for name, text in texts.items()],
        flags=["--mode", "workspace"],
    )
    assert {name: (ciri.project / name).read_text() for name in texts} == texts


def test_a_password_that_is_the_packages_name_does_not_garble_it(ciri, do):
    ciri.write(".env", "DB_PASSWORD=webshop\nCACHE_PASSWORD=storefront\n")
    ciri.write("package.json", {"name": "@acme/storefront"})
    ciri.write("src/webshop/a.py", "import webshop  # For storefront.")
    source, settings = do([run("cat src/*/a.py"), run("cat .env")], flags=["--yes"])
    assert source == "import webshop  # For storefront." and settings.count("=[secret]") == 2


def test_git_add_does_not_stage_the_harnesss_env(ciri, do, git):
    for name in (".ciri/.env", ".ciri/toolkits/mail/.env", ".ciri/memory/notes.md"):
        ciri.write(name, "A=b\n")
    do()
    git("add", "-A")
    assert git("ls-files", ".ciri").split() == [".ciri/.gitignore", ".ciri/memory/notes.md"]


def test_secrets_in_programs_settings_are_hidden_and_the_files_are_read_unasked(ciri, do):
    files = {
        "web/.mcp.json": ('{"mcpServers": {"a": {"env": {"TOKEN": "%s"}}}}', "token-of-a-subfolder"),
        "web/.yarnrc.yml": ("npmAuthToken: %s", "token-for-yarn"),
        "site/wp-config.php": ("define( 'DB_PASSWORD', '%s' );", "Ringelblume"),
        "api/local.settings.json": ('{"Values": {"Storage": "AccountName=a;AccountKey=%s"}}', "key-of-the-account"),
        "android/key.properties": ("storePassword=%s", "Kornblume"),
        "auth.json": ('{"github-oauth": {"github.com": "%s"}}', "ghp_" + "a1" * 18),
        "token.json": ('{"refresh_token": "%s"}', "token-to-refresh"),
    }
    for name, (text, value) in files.items():
        ciri.write(name, text % value)
    ciri.write("locales/de/auth.json", '{"password": "Passwort"}')
    reads = [call("read_file", file_path=name) for name in (*files, "locales/de/auth.json")]
    *results, words = do(reads, hidden=[value for _, value in files.values()])
    assert results == ["1\t" + text % "[secret]" for text, _ in files.values()] and "Passwort" in words


def test_a_file_that_is_one_secret_is_private(ciri, do):
    ciri.write("secrets/db_password.txt", "Ringelblume\n")
    ciri.write("mails/reset_password.txt", "Hello")
    ciri.write("app.log", "connecting with Ringelblume")
    reads = [call("read_file", file_path=n) for n in ("secrets/db_password.txt", "mails/reset_password.txt", "app.log")]
    secret, *others = do(reads, hidden=["Ringelblume"], code=4)
    assert "needs approval" in secret and others == ["1\tHello", "1\tconnecting with [secret]"]


def test_passwords_in_an_applications_database_settings_are_hidden(ciri, model):
    ciri.write("config/database.yml", "production:\n  username: shop\n  password: Sonnenblume7\n")
    ciri.write("src/application-prod.properties", "spring.datasource.password=Gaensebluemchen9\nserver.port=8080\n")
    model.script(call("grep", pattern="password|port|username"), lambda request: request.last)
    found = ciri("do", "go").stdout
    assert (found.count("[secret]"), "shop" in found, "8080" in found, "blume" in found) == (2, True, True, False)


def test_trusting_a_project_keeps_its_keys_out_of_git(ciri):
    ciri.write(".ciri/.env", "TOKEN=abcdef123456\n")
    ciri("trust")
    assert (ciri.project / ".ciri/.gitignore").read_text() == ".env\n"
