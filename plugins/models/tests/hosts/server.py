import json
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import anthropic, bedrock, gemini, mistral, responses
from .script import Refused, Seen

FORMATS = {
    "/v1/messages": anthropic,
    ":streamRawPredict": anthropic,
    ":streamGenerateContent": gemini,
    "/responses": responses,
    "/converse-stream": bedrock,
    "/chat/completions": mistral,
}


class Hosts(ThreadingHTTPServer):
    """Use it with `with`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.closing = [], threading.Event()
        #: Why requests were refused. A test that expects some takes them with `refusals`.
        self.objections = []
        #: By some text of a conversation's first message: its turns, or a function that makes one from the request.
        self.scripts = {}
        #: Status, body and headers for the next requests.
        self.canned = deque()
        #: What each signature was given for.
        self.issued = {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def variables(self):
        """The environment in which providers are this server."""
        plain = ("ANTHROPIC_API_BASE", "AWS_BEDROCK_RUNTIME_ENDPOINT", "VERTEXAI_API_BASE")
        return {
            **dict.fromkeys(plain, self.url),
            **dict.fromkeys(("OPENAI_BASE_URL", "HOSTED_VLLM_API_BASE"), f"{self.url}/v1"),
            "GEMINI_API_BASE": f"{self.url}/v1beta",
            "ANTHROPIC_API_KEY": "anthropic-secret",
            "GEMINI_API_KEY": "gemini-secret",
            "AWS_ACCESS_KEY_ID": "aws-key-id",
            "AWS_SECRET_ACCESS_KEY": "aws-secret",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
        }

    def reply_to(self, request):
        script = next(script for text, script in self.scripts.items() if text in request.asked[0])
        return script(request) if callable(script) else script[request.replies]

    def refusals(self):
        taken, self.objections = self.objections, []
        return taken


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self.whole(*self.server.canned.popleft())

    def do_POST(self):
        server, content = self.server, self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/token":
            return self.whole(200, {"access_token": "google-access-token", "expires_in": 3600})
        request = Seen(self.path, {name.lower(): value for name, value in self.headers.items()}, json.loads(content))
        server.requests.append(request)
        if server.canned:
            return self.whole(*server.canned.popleft())
        try:
            format = next(format for path, format in FORMATS.items() if path in self.path)
            stream = format.speak(request, server)
        except Exception as problem:
            server.objections.append(said := str(problem) if isinstance(problem, Refused) else repr(problem))
            return self.whole(400, {"error": {"type": "invalid_request_error", "message": said}})
        return self.stream(stream, in_frames=format is bedrock)

    def stream(self, stream, in_frames):
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.amazon.eventstream" if in_frames else "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        ending = stream.turn.ending
        end = {"error": [stream.error], "none": [], "cut": [], "silent": []}.get(ending, stream.end)
        for data in map(bedrock.as_aws_frame if in_frames else as_sse, stream.events + end):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if ending == "silent":
            self.server.closing.wait()
        self.close_connection = ending == "cut"
        return self.close_connection or self.wfile.write(b"0\r\n\r\n")

    def whole(self, status, body, headers=()):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **dict(headers),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)


def as_sse(event):
    name = f"event: {event['type']}\r\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\r\n\r\n".encode()
