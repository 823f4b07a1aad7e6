"""Hosted and self-hosted models."""

import json

from ciri_core import (
    App,
    Message,
    Model,
    ModelError,
    Prompt,
    Provider,
    Reply,
    Thread,
    ToolCall,
    Usage,
    hookimpl,
)


def _model(thread: Thread, name: str) -> Model:
    async def complete(prompt: Prompt) -> Reply:
        import aiohttp

        session = await thread.own("http", aiohttp.ClientSession)
        messages = [{"role": "system", "content": prompt.system}]
        for m in prompt.messages:
            wire = {"role": m.role, "content": m.text or "(empty)"}
            if m.calls:
                wire["tool_calls"] = [
                    {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
                    for c in m.calls
                ]
            if m.call_id:
                wire["tool_call_id"] = m.call_id
            messages.append(wire)
        body = {"model": name.partition("/")[2], "messages": messages}
        if prompt.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {"name": t.name, "description": t.description, "parameters": t.schema},
                }
                for t in prompt.tools
            ]
        async with session.post(thread.app.env["OPENAI_BASE_URL"] + "/chat/completions", json=body) as response:
            data = json.loads(await response.read())
        if response.status != 200:
            raise ModelError(data["error"]["message"], transient=response.status >= 500)
        choice = data["choices"][0]
        text = choice["message"]["content"] or ""
        prompt.on_text(text)
        calls = tuple(
            ToolCall(c["id"], c["function"]["name"], c["function"]["arguments"])
            for c in choice["message"].get("tool_calls", ())
        )
        usage = Usage(data["usage"]["prompt_tokens"], data["usage"]["completion_tokens"], None)
        return Reply(Message("assistant", text, calls=calls, cut=choice["finish_reason"] == "length"), usage)

    return Model(name, complete)


@hookimpl
def ciri_providers(app: App) -> Provider:
    return Provider("openai", _model, ("OPENAI_API_KEY",), "openai/gpt-5")
