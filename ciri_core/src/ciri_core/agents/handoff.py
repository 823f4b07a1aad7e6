"""A request that names a subagent, or that a router gave to one."""

from ..context import Context
from ..errors import CiriError, LimitReached
from ..schemas import parse_json
from ..values.messages import Message
from .loop import unfenced
from .prompts import read_prompt


async def answer_request(context: Context) -> str:
    """The main agent's work: the specialist's turn, if the request has one, and then its own."""
    main = context._task
    request, key = main.conversation.brief, main.conversation.brief["key"]
    if not request["specialist"] or key in main.conversation.memos:
        return await main.converse()

    direct = request["direct"]
    schema = request["schema"] if direct else None
    child = main.assign(
        key, request["specialist"], request["text"], retry=direct, schema=schema, in_place_of_parent=True
    )
    receipt = await main.wait_for(child)
    if direct and receipt.status != "completed":
        context.keep_partial(receipt.text)
        raise (LimitReached if receipt.status == "limit" else CiriError)(f"{child.agent}: {receipt.reason}")
    main.leave_for_resume(child)

    passes = direct or (receipt.status == "completed" and request["schema"] is None and _is_json(receipt.text))
    with main.log.transaction():
        main.record("memo", key=key, value=child.id)
        if passes:
            main.say(Message("assistant", receipt.text))
        else:
            result = main.log.fit(str(receipt), main.model.context_tokens)
            main.say(Message("user", read_prompt("handoff").format(agent=child.agent, result=result)))
    return receipt.text if passes else await main.converse()


def _is_json(text: str) -> bool:
    try:
        return isinstance(parse_json(unfenced(text)), dict | list)
    except ValueError:
        return False
