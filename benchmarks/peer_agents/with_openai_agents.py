"""The benchmark's agent in openai-agents: one file tool and one subagent, with no tracing and no storage."""

import sys
from pathlib import Path

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI


@function_tool
async def read_file(file_path: str) -> str:
    """Read a file."""
    return Path(file_path).read_text()


set_tracing_disabled(True)
model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI())
child = Agent(name="child", instructions="Do the job.", model=model, tools=[read_file])
main = Agent(name="main", instructions="Delegate.", model=model, tools=[read_file, child.as_tool("task", "Delegate.")])
print(Runner.run_sync(main, sys.argv[1], max_turns=10_000).final_output)
