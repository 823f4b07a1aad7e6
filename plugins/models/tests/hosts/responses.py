"""OpenAI's Responses, with nothing stored."""

import json
import re

from .script import Stream, demand, digest, halves
from .sdk_types import misfit


def speak(request, server):
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    body, items = request.body, request.body["input"]
    demand(not (problem := misfit(body, ResponseCreateParamsStreaming)), problem)
    demand(body["store"] is False, "This test's organisation stores nothing.")
    demand(all(tool["strict"] is False for tool in body.get("tools", ())), "Every parameter must be in `required`.")
    demand(body.get("max_output_tokens", 16) >= 16, "Invalid 'max_output_tokens': integer below minimum value.")
    if "gpt-4" in body["model"]:
        demand(not body.keys() & {"reasoning", "include"}, "Unsupported parameter: 'reasoning.effort'.")
    else:
        demand(body["include"] == ["reasoning.encrypted_content"], "Items are not persisted when `store` is false.")
    demand(body.get("reasoning") != {"effort": "max"} or "gpt-6" in body["model"], "'max' is not a supported effort.")
    calls, outputs = ([i["call_id"] for i in items if i["type"] == f"function_call{end}"] for end in ("", "_output"))
    demand(calls == outputs, "No tool output found for function call.")
    demand(all(len(id) <= 64 for id in calls), "Invalid 'input.call_id': string too long.")

    read(request, server)
    turn = server.reply_to(request)
    output = items_of(turn, digest(items, repr(turn)))
    for item in output:
        server.issued[item["id"]] = body["model"], output
    return stream(turn, output, body["model"])


def read(request, server):
    items, from_user = request.body["input"], True
    request.system = request.body.get("instructions", "")
    for place, item in enumerate(items):
        follows_user, from_user = from_user, item.get("role") == "user" or "output" in item
        request.replies += follows_user and not from_user
        if item.get("role") == "user":
            request.asked.append(text_of(item["content"]))
        elif "output" in item:
            request.results.append(text_of(item["output"]))
        elif "id" in item:
            model, output = server.issued.get(item["id"], ("", ()))
            demand(model == request.body["model"], "The encrypted content could not be verified.")
            # Hosted, a lost `phase` is taken and makes the model worse. Here it is refused.
            start = place - next(i for i, own in enumerate(output) if own["id"] == item["id"])
            demand(items[start : start + len(output)] == output, "An item was provided without its required others.")
            request.signatures += [item["encrypted_content"]] if item["type"] == "reasoning" else []


def text_of(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def items_of(turn, seed):
    output = []

    def add(kind, short, **fields):
        output.append({"type": kind, "id": f"{short}_{re.sub('[+/]', '', digest(seed, len(output)))}", **fields})

    def say(text, phase):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        add("message", "msg", role="assistant", status="completed", content=content, phase=phase)

    def think():
        add("reasoning", "rs", summary=[], encrypted_content=digest(seed, output))

    think()
    if turn.note:
        say(turn.note, "commentary")
    if turn.text:
        say(turn.text, "commentary" if turn.calls else "final_answer")
    for i, (name, arguments) in enumerate(turn.calls):
        if i:
            think()
        id = f"call_{digest(seed, i)}"
        add("function_call", "fc", call_id=id, name=name, arguments=json.dumps(arguments), status="completed")
    return output


def stream(turn, output, model):
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": model, "output": []}
    events = [{"type": "response.created", "response": {**head, "status": "in_progress"}}]
    for index, item in enumerate(output):
        empty, kind, whole = {"encrypted_content": "unfinished"}, "", ""
        if item["type"] == "message":
            empty, kind, whole = {"content": []}, "output_text", item["content"][0]["text"]
        elif item["type"] == "function_call":
            empty, kind, whole = {"arguments": ""}, "function_call_arguments", item["arguments"]
        place = {"output_index": index, "item_id": item["id"], "content_index": 0}
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
        events += [{"type": f"response.{kind}.delta", **place, "delta": piece} for piece in halves(whole) if kind]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    usage = {"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050}
    usage |= {"input_tokens_details": {"cached_tokens": 600}, "output_tokens_details": {"reasoning_tokens": 20}}
    reason = turn.reason(None, "max_output_tokens", "content_filter")
    status = "incomplete" if reason else "completed"
    last = {
        **head,
        "status": status,
        "output": output,
        "usage": usage,
        "incomplete_details": reason and {"reason": reason},
    }
    failed = {**head, "status": "failed", "error": {"code": "server_error", "message": "Overloaded"}}
    end, error = {"type": f"response.{status}", "response": last}, {"type": "response.failed", "response": failed}
    return Stream(turn, events, [end], error)
