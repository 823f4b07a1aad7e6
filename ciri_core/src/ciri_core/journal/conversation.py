"""One agent's history, folded from the journal. It alone decides what the loop does next."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..values.messages import Message, ToolCall, message_from
from .store import Entry

KINDS = ("assign", "amend", "message", "started", "compact", "saw", "offer", "memo")


class Conversation:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.messages: list[Message] = []
        #: The agent's current assignment, and the message that opened it, once there is one.
        self.brief: Mapping[str, Any] = {}
        self.opening: Message | None = None
        #: The attachments of all its assignments, by name.
        self.attachments: dict[str, Mapping[str, Any]] = {}
        self.call_ids: set[str] = set()
        #: Calls of the last reply that began to run.
        self.started: set[str] = set()
        #: The version of each file when this agent last read or wrote it.
        self.seen: dict[str, str] = {}
        #: Patterns of the tools that `find_tools` or an attachment brought forward, oldest first.
        self.offered: dict[str, None] = {}
        self.memos: dict[str, Any] = {}
        #: The size of the context: the provider's count at the last reply, and an estimate for the rest.
        self.tokens = 0
        #: Whether there is such a count. An estimate alone leaves out the system prompt and the tools.
        self.counted = False
        self._calls: tuple[ToolCall, ...] = ()
        self._results: dict[str, Message] = {}
        for entry in entries:
            self.apply(entry)

    @property
    def unanswered(self) -> list[ToolCall]:
        return [call for call in self._calls if call.id not in self._results]

    def apply(self, entry: Entry) -> None:
        data = entry.data
        match entry.kind:
            case "assign":
                if self.brief and not self.opening and "parent" in data:  # It ended before it read its last job.
                    data = {**self.brief, **data, "text": f"{self.brief['text']}\n\n{data['text']}"}
                self.brief, self.opening = data, None
                self.attachments.update((item["name"], item) for item in data.get("attachments", ()))
            case "amend":
                self.brief = {**self.brief, **data}
            case "message":
                message = message_from(data["message"])
                self._add(message)
                self.tokens = data.get("context") or self.tokens + estimate_tokens(message)
                self.counted = self.counted or bool(data.get("context"))
                if data.get("opens"):
                    self.opening = message
            case "started":
                self.started.add(data["call"])
            case "compact":
                self.messages = [
                    message_from(data["message"]),
                    *self.messages[len(self.messages) - data["keep"] :],
                ]
                self.tokens, self.counted = sum(map(estimate_tokens, self.messages)), False
            case "saw":
                self.seen[data["path"]] = data["version"]
            case "offer":
                self.offered.update(dict.fromkeys(data["tools"]))
            case "memo":
                self.memos[data["key"]] = data["value"]

    def _add(self, message: Message) -> None:
        if message.role != "tool":
            self.messages.append(message)
            self._calls, self._results, self.started = message.calls, {}, set()
            self.call_ids.update(call.id for call in message.calls)
            return
        # Results arrive in any order, and join the history in the order of their calls.
        self._results[message.call_id] = message
        if len(self._results) == len(self._calls):
            self.messages += (self._results[call.id] for call in self._calls)


def estimate_tokens(message: Message) -> int:
    # Bytes, as a character of most other scripts takes far more of a token than a Latin letter does.
    text = "".join([message.text, *(call.name + call.arguments for call in message.calls)])
    return 4 + len(text.encode(errors="replace")) // 4 + 1500 * len(message.images)
