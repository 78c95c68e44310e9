"""The operators of com.microsoft that generate text by running a decoder, and Whisper's helpers.

A search makes its graphs' inputs itself, in the shapes that they declare. So these rules do not
run the graphs, and the graph checker visits each on its own.
"""

from typing import Final

from shapeful.algebra.size import UNKNOWN, Size
from shapeful.algebra.types import TensorType, tensor_of
from shapeful.rules.guards import (
    axis_index,
    require_at_least,
    require_rank,
    require_shape,
    require_size,
    same_dim,
    scalar,
    size_from,
    with_size,
)
from shapeful.rules.registry import Known, Rank1, Rank2, rule

_DOMAIN: Final = "com.microsoft"
_DECODER_ONLY, _WHISPER = 0, 2
"""Values of `model_type`."""


def _length(input_ids: TensorType, max_length: TensorType, model_type: int) -> Size:
    """How long the sequences are. Without an encoder, they begin with the prompt."""
    rank = 3 if model_type == _WHISPER else 2
    require_rank(input_ids, rank, rank)
    length = size_from(max_length, 1)
    if model_type == _DECODER_ONLY:
        require_at_least(f"to continue {input_ids}, max_length", length, input_ids.shape[1] + 1)
    return length


def _vocabulary(
    input_ids: TensorType, size: Size, mask: TensorType | None, *per_example: TensorType | None
) -> Size:
    """The vocabulary's size, which a negative attribute leaves to the decoder."""
    size = UNKNOWN if isinstance(size, int) and size <= 0 else size
    if mask is not None:
        size = require_size(mask, 0, size, "to match vocab_size")
    for each in per_example:
        if each is not None:
            same_dim(input_ids, 0, each, 0)
            size = require_size(each, 1, size, "for the vocabulary")
    return size


def _check_mask(mask: TensorType | None, input_ids: TensorType) -> None:
    if mask is not None and input_ids.rank == 2:
        require_shape(mask, input_ids.shape, f"to match {input_ids}")


@rule("GreedySearch", "Sampling", domain=_DOMAIN)
def greedy_search(
    input_ids: TensorType,
    max_length: Known,
    min_length: TensorType | None,
    repetition_penalty: TensorType | None,
    vocab_mask: Rank1 | None,
    prefix_vocab_mask: Rank2 | None,
    attention_mask: TensorType | None,
    presence_mask: Rank2 | None,
    *,
    model_type: int,
    vocab_size: Size,
) -> list[TensorType]:
    length = _length(input_ids, max_length, model_type)
    if min_length is not None:
        scalar(min_length)
    words = _vocabulary(input_ids, vocab_size, vocab_mask, prefix_vocab_mask, presence_mask)
    _check_mask(attention_mask, input_ids)
    batch = input_ids.dims[0]
    return [tensor_of((batch, length)), tensor_of((batch, words))]


@rule("BeamSearch", "WhisperBeamSearch", domain=_DOMAIN)
def beam_search(
    input_ids: TensorType,
    max_length: Known,
    min_length: TensorType | None,
    num_beams: Known,
    num_return_sequences: Known,
    length_penalty: TensorType | None,
    repetition_penalty: TensorType | None,
    vocab_mask: Rank1 | None,
    prefix_vocab_mask: Rank2 | None,
    attention_mask: TensorType | None,
    decoder_input_ids: TensorType | None,
    *,
    model_type: int,
    vocab_size: Size,
) -> list[TensorType]:
    length = _length(input_ids, max_length, model_type)
    for each in (min_length, length_penalty):
        if each is not None:
            scalar(each)
    beams, returned = size_from(num_beams, 1), size_from(num_return_sequences, 1)
    require_at_least("for num_return_sequences, num_beams", beams, returned)
    words = _vocabulary(input_ids, vocab_size, vocab_mask, prefix_vocab_mask)
    _check_mask(attention_mask, input_ids)
    if decoder_input_ids is not None and model_type != _DECODER_ONLY:
        require_rank(decoder_input_ids, 2, 2)
    batch = input_ids.dims[0]
    steps = length - input_ids.shape[1] if model_type == _DECODER_ONLY else UNKNOWN
    return [
        tensor_of((batch, returned, length)),
        tensor_of((batch, returned)),
        tensor_of((steps, batch, beams, words)),
        tensor_of((batch, returned, UNKNOWN, UNKNOWN, UNKNOWN)),
        tensor_of((batch,)),
    ]


@rule("NGramRepeatBlock", domain=_DOMAIN)
def n_gram_repeat_block(input_ids: Rank2, scores: Rank2) -> TensorType:
    same_dim(input_ids, 0, scores, 0)
    return scores


@rule("UnfoldTensor", domain=_DOMAIN)
def unfold_tensor(input: TensorType, *, dim: int, size: Size, step: Size) -> TensorType:
    axis = axis_index(input, dim)
    require_at_least("step", step, 1)
    require_at_least(f"for size, axis {dim} of {input}", input.shape[axis], size)
    windows = with_size(input, axis, (input.shape[axis] - size) // step + 1)
    return input.with_dims([*windows.dims, size])


@rule("DynamicTimeWarping", domain=_DOMAIN)
def dynamic_time_warping(input: TensorType) -> TensorType:
    require_rank(input, 2, 3)
    if input.rank == 3:
        require_size(input, 0, 1, "as it holds one matrix")
    return tensor_of((2, UNKNOWN))
