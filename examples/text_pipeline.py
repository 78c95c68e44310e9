"""Plain NumPy around two text models: sentence embeddings, and a generation loop with a cache.

python text_pipeline.py "A cat sleeps." "The kitten naps." "Rates rose again."
python export.py distilgpt2
python text_pipeline.py --continue-with distilgpt2.onnx "The best way to learn a language is"
"""

import argparse
from pathlib import Path

import numpy as np
from distilgpt2_stub import DistilGPT2
from huggingface_hub import hf_hub_download
from jaxtyping import Float32, Int64
from minilm_stub import MiniLM
from tokenizers import CompiledTokenizer, Padding, Tokenizer


def embed(
    model: MiniLM, tokenizer: CompiledTokenizer, sentences: list[str]
) -> Float32[np.ndarray, "_ 384"]:
    encodings = tokenizer.encode_batch(sentences, padding=Padding())
    ids: Int64[np.ndarray, "n t"] = np.array([each.ids for each in encodings], dtype=np.int64)
    mask = (ids != 0).astype(np.int64)
    return mean_direction(model(ids, mask, np.zeros_like(ids)), mask)


def mean_direction(
    states: Float32[np.ndarray, "n t d"], mask: Int64[np.ndarray, "n t"]
) -> Float32[np.ndarray, "n d"]:
    weights = mask[:, :, None].astype(np.float32)
    total: Float32[np.ndarray, "n d"] = (states * weights).sum(axis=1)
    total /= np.linalg.norm(total, axis=1, keepdims=True)
    return total


def step(
    model: DistilGPT2,
    tokens: Int64[np.ndarray, "n"],
    mask: Int64[np.ndarray, "n p"],
    cache: Float32[np.ndarray, "6 2 n 12 p 64"],
) -> tuple[
    Int64[np.ndarray, "n"], Int64[np.ndarray, "n p+1"], Float32[np.ndarray, "6 2 n 12 p+1 64"]
]:
    """Feed one token to each sequence, and pick the likeliest next."""
    mask = np.concatenate([mask, np.ones((len(mask), 1), np.int64)], axis=1)
    logits, cache = model(tokens[:, None], mask, cache)
    return logits.argmax(axis=1), mask, cache


def generate(
    model: DistilGPT2, ids: Int64[np.ndarray, "n t"], count: int
) -> Int64[np.ndarray, "n _"]:
    mask = np.ones_like(ids)
    logits, cache = model(ids, mask, np.zeros((6, 2, len(ids), 12, 0, 64), np.float32))
    tokens = logits.argmax(axis=1)
    for _ in range(count):
        ids = np.concatenate([ids, tokens[:, None]], axis=1)
        tokens, mask, cache = step(model, tokens, mask, cache)
    return ids


def tokenizer_of(repository: str) -> CompiledTokenizer:
    return Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json")).compile()


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare texts with the first, or continue them.")
    parser.add_argument("texts", nargs="+")
    parser.add_argument("--continue-with", type=Path, metavar="distilgpt2.onnx")
    arguments = parser.parse_args()
    if arguments.continue_with:
        writer = DistilGPT2(arguments.continue_with)
        tokenizer = tokenizer_of("distilbert/distilgpt2")
        for text in arguments.texts:
            ids: Int64[np.ndarray, "1 t"] = np.array([tokenizer.encode(text).ids], dtype=np.int64)
            print(tokenizer.decode(generate(writer, ids, 20)[0].tolist()))
    else:
        model = MiniLM(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
        vectors = embed(model, tokenizer_of("Xenova/all-MiniLM-L6-v2"), arguments.texts)
        for similarity, text in zip(vectors @ vectors[0], arguments.texts, strict=True):
            print(f"{similarity:5.2f}  {text}")


if __name__ == "__main__":
    main()
