"""The main agent: who it is, and how it lets a specialist take a request first."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ..agents.lifecycle import assign, wait_for
from ..errors import CiriError, LimitReached
from ..journal.entries import Assigned, Memo, Said
from ..schemas import parse_json, unfenced
from ..values.events import MAIN
from ..values.messages import Message
from ..values.subagents import Subagent
from .context import Context


def main_agent(without: Sequence[str]) -> Subagent:
    return Subagent(MAIN, "", _prompt("main"), tools=["all"], without_tools=without, run=_answer, source="built-in")


async def _answer(context: Context) -> str:
    """The specialist's turn, if the request named one or was routed to one, and then its own."""
    main = context.invocation.task
    request = main.conversation.assignment
    if request.program:
        if not (answers := await main.runtime.plugins.run("ciri_program", {"context": context}, vital=True)):
            raise CiriError(f"no plugin provides the program {request.program}")
        return str(answers[0])
    if not request.specialist or request.key in main.conversation.memos:
        return await context.converse()

    terms = (request.schema, request.check) if request.direct else (None, None)
    job = Assigned(request.key, request.text, *terms, in_place_of_parent=True)
    child = assign(main, request.specialist, job, retry=request.direct)
    receipt = await wait_for(main, child)
    if request.direct and receipt.status not in ("completed", "waiting"):
        context.keep_partial(receipt.text)
        raise (LimitReached if receipt.status == "limit" else CiriError)(f"{child.agent}: {receipt.reason}")
    main.tree.raise_if_cut_short(child)

    passes = request.direct or (receipt.status == "completed" and request.schema is None and _is_json(receipt.text))
    with main.journal.transaction():
        main.note(Memo(request.key, child.id))
        if passes:
            main.note(Said(Message("assistant", receipt.text)))
        else:
            result = main.journal.fit(str(receipt), main.model.context_tokens)
            main.tell(_prompt("handoff").format(agent=child.agent, result=result))
    return receipt.text if passes else await context.converse()


def _is_json(text: str) -> bool:
    try:
        return isinstance(parse_json(unfenced(text)), dict | list)
    except ValueError:
        return False


@cache
def _prompt(name: str) -> str:
    return Path(__file__).with_name(f"{name}_prompt.md").read_text(encoding="utf-8").strip()
