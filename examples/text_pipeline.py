"""Plain NumPy around two text models: sentence embeddings, and a generation loop with a cache.

shapeful reads what the models take from their files. The one shape that is written down has it
prove `generate` for any batch, though `main` passes one text at a time.

python text_pipeline.py "A cat sleeps." "The kitten naps." "Rates rose again."
python export.py distilgpt2
python text_pipeline.py --generate "The best way to learn a language is"
"""

import argparse

import numpy as np
from huggingface_hub import hf_hub_download
from jaxtyping import Int64
from tokenizers import CompiledTokenizer, Padding, Tokenizer

import shapeful as sf

ENCODER = "Xenova/all-MiniLM-L6-v2"


def embed(model: sf.Model, tokenizer: CompiledTokenizer, sentences: list[str]) -> np.ndarray:
    encodings = tokenizer.encode_batch(sentences, padding=Padding())
    ids = np.stack([each.ids for each in encodings], dtype=np.int64)
    mask = (ids != 0).astype(np.int64)
    return mean_direction(model(ids, mask, np.zeros_like(ids)), mask)


def mean_direction(states: np.ndarray, mask: np.ndarray) -> np.ndarray:
    weights = mask[:, :, None].astype(np.float32)
    total = np.asarray((states * weights).sum(axis=1))
    total /= np.linalg.norm(total, axis=1, keepdims=True)
    return total


def step(
    model: sf.Model, tokens: np.ndarray, mask: np.ndarray, cache: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Feed one token to each sequence, and pick the likeliest next."""
    mask = np.concatenate([mask, np.ones((len(mask), 1), np.int64)], axis=1)
    logits, cache = model(tokens[:, None], mask, cache)
    return logits.argmax(axis=1), mask, cache


def generate(model: sf.Model, ids: Int64[np.ndarray, "n t"], count: int) -> np.ndarray:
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
    parser.add_argument(
        "--generate", action="store_true", help="continue them with distilgpt2.onnx"
    )
    arguments = parser.parse_args()
    if arguments.generate:
        writer = sf.Model("distilgpt2.onnx")
        tokenizer = tokenizer_of("distilbert/distilgpt2")
        for text in arguments.texts:
            ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
            print(tokenizer.decode(generate(writer, ids, 20)[0].tolist()))
    else:
        model = sf.Model(hf_hub_download(ENCODER, "onnx/model.onnx"))
        vectors = embed(model, tokenizer_of(ENCODER), arguments.texts)
        for similarity, text in zip(vectors @ vectors[0], arguments.texts, strict=True):
            print(f"{similarity:5.2f}  {text}")


if __name__ == "__main__":
    main()
