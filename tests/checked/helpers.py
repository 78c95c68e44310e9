import re
from contextlib import contextmanager

import numpy as np
import pytest

import shapeful as sf


def array(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def tensor(*shape, dtype=np.float32, **labels):
    return sf.tensor(array(*shape, dtype=dtype), **labels)


@contextmanager
def refused(kind, text=""):
    """Exactly this class of error, with this text in it."""
    with pytest.raises(kind, match=re.escape(text) or None) as caught:
        yield
    assert caught.type is kind


def taking(hint):
    """A checked function of one parameter."""

    def f(x):
        return x

    f.__annotations__ = {"x": hint}
    return sf.checked(f)
