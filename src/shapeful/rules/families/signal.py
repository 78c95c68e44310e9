"""Fourier transforms, their windows and the mel scale."""

from shapeful.algebra.facts import at_least, equal
from shapeful.algebra.size import UNKNOWN, Expr, Size
from shapeful.algebra.types import Dim, TensorType, size_text, tensor_of
from shapeful.errors import ShapeError
from shapeful.rules.guards import (
    axis_index,
    dtype_numbered,
    ints,
    require_rank,
    require_size,
    scalar,
    size_from,
)
from shapeful.rules.registry import Known, Rank1, rule


def _require_parts(signal: TensorType, parts: int | None, why: str) -> None:
    """The last axis holds a real number, or the two parts of a complex one."""
    if equal(signal.shape[-1], 1) is False and equal(signal.shape[-1], 2) is False:
        raise ShapeError(
            f"{signal} has {size_text(signal.shape[-1])} on axis -1, but needs 1 for real numbers "
            "or 2 for complex ones. If it is real, add that axis with [..., None]"
        )
    if parts is not None:
        require_size(signal, -1, parts, why)


@rule("DFT")
def dft(
    input: TensorType, dft_length: Known | None, axis: Known | None, *, inverse: int, onesided: int
) -> TensorType:
    require_rank(input, 2)
    to_real = onesided and inverse
    parts = 2 if to_real else 1 if onesided else None
    _require_parts(input, parts, f"for a one-sided {'inverse ' * bool(inverse)}transform")
    length = None if dft_length is None else size_from(dft_length, 1)
    chosen: Size = -2
    if axis is not None:
        scalar(axis)
        chosen = ints(axis)[0] if axis.value else UNKNOWN
    dims = list(input.dims[:-1])
    if isinstance(chosen, Expr):
        changes = onesided or length is not None
        dims = [Dim(UNKNOWN if changes else dim.size) for dim in dims]
    else:
        at = axis_index(input, chosen)
        if at == input.rank - 1:
            raise ShapeError(f"axis {chosen} of {input} holds the real and imaginary parts")
        if length is None:
            length = 2 * (input.shape[at] - 1) if to_real else input.shape[at]
        if at_least(length, 1) is False:
            raise ShapeError(f"{input} is too short on axis {at} to transform")
        # Time becomes frequency, or the reverse, so the axis loses its label.
        dims[at] = Dim(length // 2 + 1 if onesided and not inverse else length)
    return tensor_of([*dims, 1 if to_real else 2])


@rule("STFT")
def stft(
    signal: TensorType,
    frame_step: Known,
    window: Rank1 | None,
    frame_length: Known | None,
    *,
    onesided: Size,
) -> TensorType:
    # PyTorch exports a real signal without its last axis, and onnxruntime runs that.
    require_rank(signal, 2, 3)
    if signal.rank == 3:
        _require_parts(signal, 1 if onesided == 1 else None, "unless onesided is 0")
    samples, step = signal.shape[1], size_from(frame_step, 1)
    length = samples if window is None else window.shape[0]
    if frame_length is not None:
        length = size_from(frame_length, 1)
        if window is not None:
            length = require_size(window, 0, length, "to match frame_length")
    if at_least(samples, length) is False:
        raise ShapeError(
            f"{signal} has {size_text(samples)} on axis 1, less than one frame of "
            f"{size_text(length)}"
        )
    frames = 1 if window is None and frame_length is None else (samples - length) // step + 1
    bins = UNKNOWN if isinstance(onesided, Expr) else length // 2 + 1 if onesided else length
    return tensor_of([signal.dims[0], frames, bins, 2])


@rule("BlackmanWindow", "HammingWindow", "HannWindow")
def window(size: Known, *, output_datatype: Size) -> TensorType:
    return tensor_of([size_from(size)], dtype_numbered(output_datatype))


@rule("MelWeightMatrix")
def mel_weight_matrix(
    num_mel_bins: Known, dft_length: Known, *others: TensorType, output_datatype: Size
) -> TensorType:
    for each in others:
        scalar(each)
    shape = (size_from(dft_length) // 2 + 1, size_from(num_mel_bins))
    return tensor_of(shape, dtype_numbered(output_datatype))
