"""What tokenizers gives."""

import numpy as np
from tokenizers import CompiledTokenizer, Padding, Tokenizer, Truncation

from shapeful import reveal_shape


def one_text(tokenizer: CompiledTokenizer, text: str) -> None:
    encoding = tokenizer.encode(text)
    ids, mask = np.array([encoding.ids], np.int64), np.array([encoding.attention_mask], np.int64)
    reveal_shape(ids)  # N: Int64[np.ndarray, "1 _"]
    reveal_shape(ids.shape[1] - mask.shape[1])  # N: 0


def padded_to_the_longest(path: str) -> None:
    tokenizer = Tokenizer.from_file(path).compile()
    first, second = tokenizer.encode_batch(["a", "b c"], padding=Padding())
    reveal_shape(len(first.ids) - len(second.type_ids))  # N: 0
    first, second = tokenizer.encode_batch(["a", "b c"])
    reveal_shape(np.zeros(len(first) - len(second)))  # N: Float64[np.ndarray, "_"]


def fixed_length(path: str, texts: list[str]) -> None:
    tokenizer = Tokenizer.from_file(path)
    tokenizer.padding = Padding(length=128)
    reveal_shape(np.array(tokenizer.compile().encode("a").ids, np.int64))  # N: Int64[np.ndarray, "_"]
    tokenizer.truncation = Truncation(128)
    encodings = tokenizer.compile().encode_batch(texts)
    reveal_shape(np.stack([each.ids for each in encodings]))  # N: Int64[np.ndarray, "_ 128"]


def before_version_1(path: str) -> None:
    tokenizer = Tokenizer.from_file(path)
    tokenizer.enable_truncation(max_length=256)
    tokenizer.enable_padding(pad_id=0, length=256)
    reveal_shape(np.array([tokenizer.encode("a").ids]))  # N: Int64[np.ndarray, "1 256"]
