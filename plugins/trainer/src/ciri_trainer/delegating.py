"""What the steps that call a model share."""

from pathlib import Path

from ciri_core import CiriError, LimitReached, Receipt


def prompt(name: str) -> str:
    return (Path(__file__).with_name("prompts") / f"{name}.md").read_text(encoding="utf-8").strip()


def answer_of(receipt: Receipt, job: str) -> str:
    if receipt.status == "limit":
        raise LimitReached(f"{job} did not finish: {receipt.reason}")
    if receipt.status != "completed":
        raise CiriError(f"{job} did not finish: {receipt.reason}")
    return receipt.text
