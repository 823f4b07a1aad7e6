"""The benchmark's agent in openai-agents: one file tool and one subagent, with no tracing and no storage."""

import asyncio
import sys
from pathlib import Path

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI


@function_tool
async def read_file(file_path: str) -> str:
    """Read a file."""
    return Path(file_path).read_text()


async def answer(prompt, streaming):
    model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI())
    child = Agent(name="child", instructions="Do the job.", model=model, tools=[read_file])
    task = child.as_tool("task", "Delegate.", on_stream=(lambda event: None) if streaming else None)
    main = Agent(name="main", instructions="Delegate.", model=model, tools=[read_file, task])
    if not streaming:
        return await Runner.run(main, prompt, max_turns=10_000)
    result = Runner.run_streamed(main, prompt, max_turns=10_000)
    async for _ in result.stream_events():
        pass
    return result


set_tracing_disabled(True)
print(asyncio.run(answer(sys.argv[-1], "--streaming" in sys.argv)).final_output)
