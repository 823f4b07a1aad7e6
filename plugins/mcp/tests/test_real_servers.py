import json
import shutil
import socket
import threading
from contextlib import contextmanager

import pytest

from ciri_core.testing import call, require, wait_until

TOKEN = "wiki-123456789"

# It refuses the older handshake, as a server for the newest protocol alone may.
TYPESCRIPT = """
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

serveStdio(() => {
  const server = new McpServer({ name: "sums", version: "1" });
  const inputSchema = z.object({ numbers: z.array(z.number()) });
  server.registerTool("add", { inputSchema, annotations: { readOnlyHint: true } }, ({ numbers }) => {
    const sum: number = numbers.reduce((a, b) => a + b, 0);
    return { content: [{ type: "text", text: `${sum}` }] };
  });
  return server;
}, { legacy: "reject" });
"""


@contextmanager
def wiki(transport, port=0):
    """The Python SDK's server, behind a bearer token."""
    import uvicorn
    from mcp.server.mcpserver import MCPServer
    from starlette.responses import Response

    server = MCPServer("wiki", log_level="CRITICAL")

    @server.tool()
    def page(title: str) -> dict[str, str]:
        return {"title": title, "body": "Be kind."}

    app = server.sse_app() if transport == "sse" else server.streamable_http_app()

    async def guarded(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if scope["type"] == "http" and headers.get(b"authorization") != f"Bearer {TOKEN}".encode():
            return await Response(status_code=401)(scope, receive, send)
        if transport == "sessions" and headers.get(b"mcp-method") == b"server/discover":
            return await Response(status_code=400)(scope, receive, send)
        return await app(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", port))
    running = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=0.1))
    thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
    thread.start()
    wait_until(lambda: running.started)
    try:
        yield listener.getsockname()[1]
    finally:
        running.should_exit = True
        thread.join(10)


@pytest.mark.parametrize("transport", ["http", "sessions", "sse"])
def test_a_python_server_over_http_with_a_bearer_header_and_after_a_restart(ciri, chat, transport):
    ciri.env["WIKI_TOKEN"] = TOKEN
    with wiki(transport) as port:
        url = f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"
        toolkits = {"wiki": {"url": url, "headers": {"Authorization": "Bearer ${WIKI_TOKEN}"}}, "locked": {"url": url}}
        ciri.settings(toolkits=toolkits, mode="full")
        assert json.loads(chat.ask(call("wiki__page", title="Rules"))[0]) == {"title": "Rules", "body": "Be kind."}
        [warning] = chat.warnings
        assert "locked is unavailable: it answered HTTP 401 Unauthorized" in warning
        del toolkits["locked"]
        ciri.settings(toolkits=toolkits)
    assert chat.ask(call("wiki__page", title="Rules"))[0].startswith("Error: The toolkit wiki ")
    with wiki(transport, port):
        assert "Be kind." in chat.ask(call("wiki__page", title="Rules"))[0]


def test_the_reference_filesystem_server_from_npm(ciri, model):
    require(shutil.which("npx"), "npx")
    note = ciri.write("note.txt", "buy milk")
    # Were npx to read this, it could not start.
    ciri.write(".npmrc", "script-shell=/bin/false\n")
    arguments = ["-y", "--prefer-offline", "@modelcontextprotocol/server-filesystem", "${CIRI_PROJECT_ROOT}"]
    ciri.settings(toolkits={"files": {"command": "npx", "args": arguments, "startup_timeout_seconds": 200}})
    calls = [call("files__read_text_file", path=str(note)), call("files__write_file", path=str(note), content="")]
    model.script(calls, "Done.")
    run = ciri("do", "Go", timeout=250)
    read, written = model.requests[-1].results
    assert read == "buy milk" and "needs approval" in written
    assert run.code == 4


def test_a_typescript_toolkit_folder(ciri, chat):
    require(shutil.which("npm"), "npm")
    ciri.env["npm_config_prefer_offline"] = "true"
    manifest = {
        "type": "module",
        "main": "dist/index.js",
        "scripts": {"build": "tsc index.ts --outDir dist --module nodenext --noCheck"},
        "dependencies": {"@modelcontextprotocol/server": "^2", "zod": "^4"},
        "devDependencies": {"typescript": "^7"},
    }
    ciri.write(".ciri/toolkits/sums/package.json", manifest)
    ciri.write(".ciri/toolkits/sums/index.ts", TYPESCRIPT)
    chat.trust()
    assert chat.ask(call("sums__add", numbers=[40, 2])) == ["42"], chat.warnings
