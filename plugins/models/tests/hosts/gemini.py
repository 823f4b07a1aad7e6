"""Google's Gemini API."""

import json
import re

from .script import Refused, Stream, demand, digest, halves

PLACEHOLDER = "skip_thought_signature_validator"


def speak(request, server):
    body, old = request.body, "gemini-2" in request.path
    if "system_instruction" in body:  # Google takes either spelling, and litellm uses this one.
        body["systemInstruction"] = body.pop("system_instruction")
    demand("alt=sse" in request.path, "This server only streams.")
    check_types(body)
    thinking = body.get("generationConfig", {}).get("thinkingConfig", {})
    demand(("thinkingLevel" if old else "thinkingBudget") not in thinking, "Thinking level is not supported.")
    demand(thinking.get("thinkingLevel", "LOW") in ("LOW", "MEDIUM", "HIGH"), "Thinking level is not supported.")
    for function in (function for tool in body.get("tools", ()) for function in tool["functionDeclarations"]):
        demand(re.fullmatch(r"[A-Za-z_][\w.:-]{0,127}", function["name"]), "Invalid function name.")
        # Hosted, some references are taken. Loops, and those with other keywords beside them, are not.
        demand(not re.search(r'"\$(ref|schema)"', json.dumps(function)), "reference to undefined schema")

    read(request, server, old)
    turn = server.reply_to(request)
    seed = digest(body["contents"], repr(turn))
    parts = [{"text": piece} for piece in halves(turn.text or turn.note) if piece]
    for i, (name, arguments) in enumerate(turn.calls):
        call = {"name": name, "args": arguments} | ({} if old else {"id": digest(seed, i)})
        parts.append({"functionCall": call} | ({} if i else {"thoughtSignature": seed}))
    last = {"text": ""} | ({} if turn.calls else {"thoughtSignature": seed})
    said = [{"text": turn.text or turn.note}] if turn.text or turn.note else []
    server.issued[seed] = request.path, said + ([part for part in parts if "text" not in part] or [last])

    usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 600, "totalTokenCount": 1050}
    usage |= {"candidatesTokenCount": 30, "thoughtsTokenCount": 20}
    end = chunk(last, finishReason=turn.reason("STOP", "MAX_TOKENS", "SAFETY")) | {"usageMetadata": usage}
    error = {"error": {"code": 503, "message": "Overloaded", "status": "UNAVAILABLE"}}
    return Stream(turn, list(map(chunk, parts)), [end], error)


def chunk(part, **more):
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0, **more}], "responseId": "r"}


def check_types(body):
    from google.genai import types
    from pydantic import TypeAdapter, ValidationError

    kinds = {
        "contents": list[types.Content],
        "systemInstruction": types.Content,
        "tools": list[types.Tool],
        "generationConfig": types.GenerationConfig,
    }
    for field, value in body.items():
        demand(field in kinds, f'Unknown name "{field}": Cannot find field.')
        try:
            TypeAdapter(kinds[field]).validate_json(json.dumps(value))
        except ValidationError as error:
            raise Refused(f"Invalid JSON payload received. {error}") from None


def read(request, server, old):
    contents, calls, before = request.body["contents"], [], "model"
    request.system = "\n".join(part["text"] for part in request.body.get("systemInstruction", {}).get("parts", ()))
    demand(contents[-1]["role"] == "user", "Requests ending with a model turn are not supported.")
    for content in contents:
        parts = content["parts"]
        demand(parts and all(part != {"text": ""} for part in parts), "Model input cannot be empty.")
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        demand(len(results) in (0, len(parts)), "Requests ending with a model turn are not supported.")
        demand(list(map(identity, results)) == calls, "Function responses must match the function calls before them.")
        demand(
            not (old and any("parts" in result for result in results)), "Multimodal function responses need Gemini 3."
        )
        role = "results" if results else content["role"]
        demand(role != before, "Please ensure that multiturn requests alternate between user and model.")
        request.results += [next(iter(result["response"].values())) for result in results]
        request.asked += [part["text"] for part in parts if "text" in part and role == "user"]
        request.replies += role == "model"
        made = [part for part in parts if "functionCall" in part]
        calls, before = [identity(part["functionCall"]) for part in made], role
        demand(old or not made or "thoughtSignature" in made[0], "Function call is missing a thought_signature.")
        for signature in {part.get("thoughtSignature", PLACEHOLDER) for part in parts} - {PLACEHOLDER}:
            demand(server.issued.get(signature) == (request.path, parts), "Corrupted thought signature.")
            request.signatures.append(signature)


def identity(call):
    return call["name"], call.get("id")
