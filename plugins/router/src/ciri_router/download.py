"""`python -m ciri_router.download FOLDER` fetches the embedding model.

It prints the size of each piece that arrives and, if it fails, the cause. Files appear only whole and checked.
"""

import hashlib
import sys
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.utils.tqdm import tqdm

from ciri_core import one_line, write_atomically

from .model import FILES, REPOSITORY, REVISION


class _Progress(tqdm):
    def update(self, n: float | None = 1) -> Any:
        print(int(n or 0), flush=True)


def _fetch(name: str) -> bytes:
    for again in (False, True):  # The copy in Hugging Face's own cache may be damaged.
        path = hf_hub_download(
            REPOSITORY, name, revision=REVISION, token=False, force_download=again, tqdm_class=_Progress
        )
        if hashlib.sha256(data := Path(path).read_bytes()).hexdigest() == FILES[name]:
            return data
    raise ValueError(f"{name} does not have the expected checksum")


if __name__ == "__main__":
    try:
        for name in FILES:
            write_atomically(Path(sys.argv[1], name), _fetch(name))
    except Exception as error:
        print(one_line(str(error.__cause__ or error), 200))
        sys.exit(1)
