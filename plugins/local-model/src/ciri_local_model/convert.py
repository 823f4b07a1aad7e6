"""A program that turns a folder of safetensors into a GGUF file: `convert FOLDER TARGET`.

It prints the percentage that is done as it goes, and exits with a sentence if it cannot go on.
"""

import json
import math
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Storage
from numpy.typing import NDArray

from .architectures import pre_tokenizer

_DTYPES = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
# Below this many weights, four bits each cost a model too much of its sense.
_LARGE = 1_000_000_000
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class _Tensor:
    name: str
    file: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    def read(self) -> NDArray[Any]:
        return np.fromfile(self.file, _DTYPES[self.dtype], math.prod(self.shape), offset=self.offset).reshape(
            self.shape
        )


def convert(folder: Path, target: Path) -> Iterator[int]:
    """Holds one tensor in memory at a time."""
    config = json.loads((folder / "config.json").read_bytes())
    architecture = gguf.MODEL_ARCH[config["model_type"].upper()]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    tensors = [tensor for file in sorted(folder.glob("*.safetensors")) for tensor in _tensors_in(file)]
    weights = sum(math.prod(tensor.shape) for tensor in tensors)

    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    _describe_network(writer, config)
    _describe_tokenizer(writer, folder, config["vocab_size"])
    for tensor in tensors:
        if not (name := names.get_name(tensor.name, try_suffixes=(".weight",))):
            raise ValueError(f"the tensor {tensor.name} is unknown")
        storage = _storage(tensor, weights)
        shape = gguf.quant_shape_to_byte_shape(tensor.shape, storage)
        writer.add_tensor_info(name, shape, np.dtype(np.uint8), math.prod(shape), storage)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()

    done = 0
    for tensor in tensors:
        values = tensor.read()
        if tensor.name.endswith(("q_proj.weight", "k_proj.weight")):
            values = _interleave_halves(values, _head_size(config))
        storage = _storage(tensor, weights)
        pieces = np.split(values, range(_ROWS_AT_ONCE, len(values), _ROWS_AT_ONCE))
        writer.write_tensor_data(np.concatenate([gguf.quantize(_as_floats(piece), storage) for piece in pieces]))
        done += values.size
        yield 100 * done // weights
    writer.close()


def _tensors_in(file: Path) -> Iterator[_Tensor]:
    with file.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        header = json.loads(stream.read(min(length, file.stat().st_size)))
    for name, entry in header.items():
        if name != "__metadata__" and not name.endswith("inv_freq"):
            yield _Tensor(name, file, 8 + length + entry["data_offsets"][0], entry["dtype"], tuple(entry["shape"]))


def _storage(tensor: _Tensor, weights: int) -> Storage:
    if len(tensor.shape) == 1 or tensor.shape[-1] % 32:
        return Storage.F32
    return Storage.Q4_0 if weights > _LARGE and ".layers." in tensor.name else Storage.Q8_0


def _as_floats(values: NDArray[Any]) -> NDArray[np.float32]:
    """numpy has no bfloat16, which is the upper half of a float32."""
    return (values.astype(np.uint32) << 16).view(np.float32) if values.dtype.kind == "u" else values.astype(np.float32)


def _interleave_halves(values: NDArray[Any], head_size: int) -> NDArray[Any]:
    """Transformers rotates each head's two halves against each other; llama.cpp rotates neighbouring rows."""
    return values.reshape(-1, 2, head_size // 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)


def _head_size(config: Mapping[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _describe_network(writer: gguf.GGUFWriter, config: Mapping[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config.get("num_key_value_heads") or config["num_attention_heads"])
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base((config.get("rope_parameters") or config).get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])


def _describe_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    known = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        known[added["id"]] = (added["content"], kind)
    tokens = [known.get(number, (f"[PAD{number}]", gguf.TokenType.UNUSED)) for number in range(size)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer(tokenizer))
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    gguf.SpecialVocab(folder, load_merges=True, n_vocab=size).add_to_gguf(writer, quiet=True)


if __name__ == "__main__":
    try:
        for percent, _ in groupby(convert(Path(sys.argv[1]), Path(sys.argv[2]))):
            print(percent, flush=True)
    except (OSError, ValueError, KeyError) as error:
        sys.exit(f"{type(error).__name__}: {error}")
