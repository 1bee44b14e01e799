"""The published model that the tests against transformers use."""

import functools
from pathlib import Path

from huggingface_hub import snapshot_download

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@functools.cache
def model_folder() -> Path:
    """Its weights, settings and tokenizer, downloaded once into Hugging Face's cache."""
    return Path(snapshot_download(NAME, allow_patterns=["*.json", "*.jinja", "merges.txt", "model.safetensors"]))
