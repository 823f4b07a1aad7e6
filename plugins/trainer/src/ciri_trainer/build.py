"""BUILD: writes the memory, and gives each planned specialist to its builder."""

import asyncio
from collections.abc import Mapping
from typing import Any

from ciri_core import Context, Receipt, one_line

from .analyze import answer_of
from .audit import registered
from .memory import Edits
from .record import Record, focus_of, memory_folder, read_memory


async def build(context: Context, earlier: Mapping[str, Any]) -> dict[str, Any]:
    app, audit, plan = context.app, earlier["audit"], earlier["plan"]
    record = Record.read(app)
    for name, text in earlier["analyze"]["memory"].items():
        # The user may have edited it again while the plan waited; an interrupted sync may have written it.
        if name in plan["memory"] and (current := read_memory(app, name)) != plan["memory"][name]:
            merged = Edits(record.generated.get(name, ""), current).applied_to(text)
            context.write(memory_folder(app) / name, merged.encode(errors="replace"))
        record.generated[name] = text
    record.write(context)

    receipts = await asyncio.gather(*(_commission(context, n, item) for n, item in enumerate(plan["builds"])))
    lines, missing = [f"- Wrote .ciri/memory/{name}" for name in plan["memory"]], []
    for item, receipt in zip(plan["builds"], receipts, strict=True):
        what = f"{item['kind']} {one_line(item['name'], 64)}"
        if receipt.status == "limit":
            answer_of(receipt, f"Building the {what}")
        # The receipt, not the builder's word, says whether anything was installed.
        if any(f"{item['kind']}s/" in path and "drafts/" not in path for path in receipt.changed):
            lines.append(f"- Installed the {what}")
        else:
            declined = any(action.startswith("install_") for action in receipt.refused)
            why = "its install was not approved" if declined else one_line(receipt.reason or receipt.text, 300)
            lines.append(f"- Did not install the {what}: {why}")
            missing += [] if declined else [what]

    record.at, record.workspace, record.focus = audit["at"], audit["workspace"], focus_of(context).text
    record.registered = registered(app)
    record.write(context)
    return {"summary": "\n".join(lines), "missing": missing}


async def _commission(context: Context, number: int, item: Mapping[str, str]) -> Receipt:
    brief = f"Build and install the {item['kind']} {item['name']}, for this project.\n\n{item['brief']}"
    return await context.delegate(f"{item['kind']}_builder", brief, key=f"build {number}", name=item["name"])
