"""The batch benchmark's items as an Inspect AI evaluation: one model call for each, and a log of them all."""

import csv
import os
import sys
import tempfile
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample

with Path(sys.argv[1]).open() as table, tempfile.TemporaryDirectory() as logs:
    samples = [Sample(f"Is {row['company']} still trading?") for row in csv.DictReader(table)]
    (log,) = eval(
        Task(samples),
        model="openai-api/openai/scripted",
        model_base_url=os.environ["OPENAI_BASE_URL"],
        max_connections=int(sys.argv[2]),
        log_dir=logs,
        display="none",
    )
sys.exit(log.status != "success")
