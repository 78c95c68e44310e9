"""What annotations declare, and malformed ones."""

from typing import Literal, TypeAlias, cast

import jaxtyping as jt
import numpy as np
import numpy.typing as npt
from jaxtyping import Float, Float32, Int64, Shaped
from jaxtyping import Float32 as F32

import shapeful as sf
from shapeful import Reverse, Tensor, op, reveal_shape

Image = Float32[Tensor[Literal["Image"]], "Channel=3 h w"]
Row: TypeAlias = Float32[Tensor, "d"]
Rows = Float32[Row, "n"]


def spellings(a: F32[Tensor, "n"], b: jt.Int64[np.ndarray, "n 2*n"], c: sf.Bool[Tensor, ""]) -> None:
    reveal_shape(a)  # N: Float32[Tensor, "n"]
    reveal_shape(b)  # N: Int64[np.ndarray, "n 2*n"]
    reveal_shape(c)  # N: Bool[Tensor, ""]


def syntax(
    a: Float[Tensor, "*batch #n _ _ignored 3"],
    b: Shaped[Tensor, "... Class=c"],
    c: Float32[Tensor, "3"],
    d: Float32[Tensor, "..."],
    e: sf.String[Tensor, "*b"],
    f: Float32[npt.NDArray[np.float32], "rows=3"],
    g: "Float32[Tensor, 'in out']",
) -> None:
    reveal_shape(a)  # N: Float[Tensor, "*batch #n _ _ 3"]
    reveal_shape(b)  # N: Shaped[Tensor, "... Class=c"]
    reveal_shape(c)  # N: Float32[Tensor, "3"]
    reveal_shape(d)  # N: Float32[Tensor, "..."]
    reveal_shape(e)  # N: String[Tensor, "*b"]
    reveal_shape(f)  # N: Float32[np.ndarray, "3"]
    reveal_shape(g)  # N: Float32[Tensor, "in out"]


def aliases(image: Image, rows: Rows, row: Row, anything: Tensor) -> Rows:
    reveal_shape(image)  # N: Float32[Tensor[Literal["Image"]], "Channel=3 h w"]
    reveal_shape(rows)  # N: Float32[Tensor, "n d"]
    reveal_shape(cast(Float32[Tensor, "d 2"], anything))  # N: Float32[Tensor, "d 2"]
    reveal_shape(sf.expect(anything, Rows))  # N: Float32[Tensor, "n d"]
    return rows + row


def other_arrays(x: Float32[list[int], "n d"], y: Float32[bytes, "n, d"]) -> list[int]:
    return x + list(y)


def commas(x: Float32[Tensor, "n, d"]) -> None: ...  # E: shape separate axes with spaces
def spaces(x: Float32[Tensor, "n h + 1"]) -> None: ...  # E: shape no spaces inside
def division(x: Float32[Tensor, "h/2"]) -> None: ...  # E: shape write `//`
def two_stars(x: Float32[Tensor, "*a *b"]) -> None: ...  # E: shape at most one
def no_string(x: Float32[Tensor]) -> None: ...  # E: shape a type and one string
def bad_function(x: Tensor) -> Reverse[Tensor, "x, order=(1, 0)"]:  # E: shape Malformed Reverse
    return x


def undefined_names_still_are(x: Float32[Missing, "n"]) -> None: ...  # E: name-defined


def needs_image(x: Image) -> None: ...


def denotations(
    audio: Float32[Tensor[Literal["Audio"]], "3 h w"], plain: Float32[Tensor, "3 h w"], image: Image
) -> None:
    needs_image(plain)
    needs_image(op.Relu(image))
    needs_image(audio)  # E: denotation denotes Audio, but must denote Image
    image + audio  # E: denotation
    needs_image(sf.tensor(plain, denotation="Text"))  # E: denotation
    needs_image(sf.tensor(plain, axes=("Time", None, None)))  # E: denotation


def expecting(x: Float32[Tensor, "n t"], ids: Int64[Tensor, "n"]) -> None:
    found = sf.expect(op.NonZero(x), Int64[Tensor, "_ k"])
    reveal_shape(found)  # N: Int64[Tensor, "2 k"]
    reveal_shape(sf.expect(x, Float[Tensor, "n 7"]))  # N: Float32[Tensor, "n 7"]
    sf.expect(x, Float32[Tensor, "n"])  # E: shape
    sf.expect(ids, Float32[Tensor, "n"])  # E: dtype
    sf.expect(x, Float32[Tensor, "n, t"])  # E: shape Malformed
