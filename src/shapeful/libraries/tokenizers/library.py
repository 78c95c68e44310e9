"""Hugging Face's tokenizers, before and since 1.0: the lists of an encoding have one length.

That length depends on the text, unless the program both truncates and pads to it. The encodings of
a batch share theirs if they are padded to the longest.
"""

from typing import Final

from shapeful.algebra.facts import at_least
from shapeful.algebra.size import UNKNOWN, Size
from shapeful.analysis import containers, iteration
from shapeful.analysis.escapes import store
from shapeful.analysis.library import Library
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Run
from shapeful.analysis.values import STR, Class, Key, Obj, Unknown, Value, is_size

LIBRARY: Final = Library()
_TOKENIZER: Final = LIBRARY.define("tokenizers.Tokenizer")
_COMPILED: Final = LIBRARY.define("tokenizers.CompiledTokenizer")
_ENCODING: Final = LIBRARY.define("tokenizers.Encoding")
_PADDING: Final = LIBRARY.define("tokenizers.Padding")
_TRUNCATION: Final = LIBRARY.define("tokenizers.Truncation")
_BOTH: Final = (_TOKENIZER, _COMPILED)

_LENGTH: Final = Key("length")


def _made(run: Run, cls: Class, slots: dict[object, Value]) -> Obj:
    made = run.new(cls)
    for key, value in slots.items():
        run.heap.write(made, key, value)
    return made


@LIBRARY.methods(_TOKENIZER, "from_file from_pretrained from_str from_buffer", whole=True)
@LIBRARY.methods(_BOTH, "__new__ __any__", whole=True)
def _tokenizer(run: Run, source: Value = None, *_: Value, **__: Value) -> Obj:
    """Its file may hold any settings."""
    cls = _COMPILED if source is _COMPILED else _TOKENIZER
    return _made(run, cls, {"padding": Unknown(), "truncation": Unknown()})


@LIBRARY.methods(_TOKENIZER, "compile")
def _compile(run: Run, tokenizer: Obj) -> Obj:
    return _made(run, _COMPILED, {key: tokenizer.slots[key] for key in ("padding", "truncation")})


@LIBRARY.methods(_PADDING, "__new__")
def _padding(
    run: Run,
    cls: Value,
    direction: Value = None,
    pad_id: Value = 0,
    pad_type_id: Value = 0,
    pad_token: Value = None,
    length: Value = None,
    pad_to_multiple_of: Value = None,
) -> Obj:
    return _made(run, _PADDING, {"length": length, "pad_to_multiple_of": pad_to_multiple_of})


@LIBRARY.methods(_TRUNCATION, "__new__")
def _truncation(run: Run, cls: Value, max_length: Value, *_: Value, **__: Value) -> Obj:
    return _made(run, _TRUNCATION, {"max_length": max_length})


def _setter(name: str, cls: Class) -> None:
    @LIBRARY.methods(_TOKENIZER, f"enable_{name}", spreads=True)
    def enable(run: Run, tokenizer: Obj, *args: Value, **kwargs: Value) -> None:
        store(run, tokenizer, name, run.call(cls, args, kwargs))

    LIBRARY.methods(_TOKENIZER, f"no_{name}")(lambda run, owner: store(run, owner, name, None))


_setter("padding", _PADDING)
_setter("truncation", _TRUNCATION)


def _shared_length(run: Run, tokenizer: Obj, options: dict[str, Value]) -> Size | None:
    """The length of all the encodings that one call gives, if they have one."""
    padding, truncation = (
        options.get(key, tokenizer.slots[key]) for key in ("padding", "truncation")
    )
    if type(padding) is not Obj or padding.cls is not _PADDING:
        return None
    if (length := padding.slots["length"]) is None:
        return run.found()
    most: Value = truncation.slots.get("max_length") if type(truncation) is Obj else None
    if not (is_size(length) and is_size(most) and at_least(length, most)):
        return None
    exact: Size = length if padding.slots["pad_to_multiple_of"] is None else run.found()
    return exact


def _encoding(run: Run, length: Size | None) -> Obj:
    return _made(run, _ENCODING, {_LENGTH: run.found() if length is None else length})


@LIBRARY.methods(_BOTH, "encode")
def _encode(run: Run, tokenizer: Obj, *_: Value, **options: Value) -> Obj:
    return _encoding(run, _shared_length(run, tokenizer, options))


@LIBRARY.methods(_BOTH, "encode_batch encode_batch_fast")
def _encode_batch(run: Run, tokenizer: Obj, inputs: Value, *_: Value, **options: Value) -> Obj:
    length, texts = _shared_length(run, tokenizer, options), iteration.items_of(run, inputs)
    if type(texts) is tuple:
        return run.list_of(tuple(_encoding(run, length) for _ in texts))
    each = _encoding(run, UNKNOWN if length is None else length)
    each.summary, each.twins = True, (each,)
    count = containers.length(texts)
    return run.list_of(Many(each, run.found() if count is UNKNOWN else count))


LIBRARY.methods(_ENCODING, "__any__")(lambda run, cls: _encoding(run, UNKNOWN))
LIBRARY.methods(_ENCODING, "__len__")(lambda run, encoding: encoding.slots[_LENGTH])
LIBRARY.methods(_ENCODING, "ids type_ids attention_mask special_tokens_mask", is_property=True)(
    lambda run, encoding: run.list_of(Many(UNKNOWN, encoding.slots[_LENGTH]))
)
LIBRARY.methods(_ENCODING, "tokens", is_property=True)(
    lambda run, encoding: run.list_of(Many(Unknown(cls=STR), encoding.slots[_LENGTH]))
)
LIBRARY.methods(_ENCODING, "pad truncate", spreads=True)(
    lambda run, encoding, *_, **__: store(run, encoding, _LENGTH, UNKNOWN)
)
