"""The benchmark's agent in deepagents: its own file tools and general-purpose subagent, with no checkpointer."""

import asyncio
import sys

from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from langchain_openai import ChatOpenAI

model = ChatOpenAI(model="scripted", use_responses_api=False)
agent = create_deep_agent(model, system_prompt="Delegate.", backend=FilesystemBackend(root_dir=".", virtual_mode=True))
state = asyncio.run(agent.ainvoke({"messages": [("user", sys.argv[1])]}, {"recursion_limit": 10_000}))
print(state["messages"][-1].text)
