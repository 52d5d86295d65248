"""The published models that tests run with their real weights. Run this file to download them."""

import pytest
from huggingface_hub import try_to_load_from_cache

from seqmill.tracking.hub import download_model

T5, GPT2 = "google-t5/t5-small", "openai-community/gpt2"
SMOLLM, BERT = "HuggingFaceTB/SmolLM2-135M-Instruct", "google-bert/bert-base-uncased"


def cached(name):
    """Return the model's folder in Hugging Face's cache, or skip the test."""
    if not isinstance(try_to_load_from_cache(name, "model.safetensors"), str):
        pytest.skip(f"needs {name}: run tests/support/real_weights.py")
    return download_model(name, lambda _: None)[0]


if __name__ == "__main__":
    for each in (T5, GPT2, SMOLLM, BERT):
        download_model(each, lambda _: None)
