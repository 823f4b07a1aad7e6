"""Which safetensors models can be converted. Known from their small files, before the weights are fetched."""

from collections.abc import Mapping
from typing import Any

_LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def check_network(config: Mapping[str, Any]) -> None:
    """Raises `ValueError` for a network that the converter would get wrong."""
    if config.get("model_type") not in ("llama", "smollm3"):
        raise ValueError(f"its architecture is {config.get('model_type')}, not llama or smollm3")
    for feature in ("rope_scaling", "attention_bias", "mlp_bias", "quantization_config"):
        if config.get(feature):
            raise ValueError(f"it uses {feature}")
    if (config.get("rope_parameters") or {}).get("rope_type", "default") != "default":
        raise ValueError("it uses rope_scaling")


def pre_tokenizer(tokenizer: Mapping[str, Any]) -> str:
    """llama.cpp's name for the way in which this tokenizer splits text into words."""
    match (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers"):
        case [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel"}]:
            return "smollm"
        case [{"pattern": {"Regex": pattern}}, {"type": "ByteLevel"}] if pattern == _LLAMA3_WORDS:
            return "smaug-bpe"
    raise ValueError("its tokenizer is neither SmolLM2's nor SmolLM3's kind")
