"""Holding a table against the real library, with more and with less known of the arguments."""

import copy
import warnings

from shapeful.errors import TensorTypeError
from tests.numpy_calls.test_against_numpy import Hidden, Symbolic, View, agrees

VIEWS = (View, Symbolic, Hidden)


def outcome(function, args, kwargs):
    """The result, or the exception."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*copy.deepcopy(args), **kwargs)
        except Exception as error:
            return error


def faults(table, name, args, kwargs, real, *, seed, exact, views=VIEWS, agrees=agrees):
    """A wrong type, a false error, or with `exact`, a type that numbers alone leave unknown."""
    for kind in views:
        view = kind(seed)
        given = [view(each) for each in args], {key: view(each) for key, each in kwargs.items()}
        try:
            inferred = table.call(name, *given)
        except TensorTypeError as error:
            # Two names are an error even where their numbers would do.
            if not isinstance(real, Exception) and not isinstance(view, Symbolic):
                yield f"false error {error} for {given}"
            continue
        precise = exact if kind is views[0] else ""
        if not isinstance(real, Exception) and not agrees(inferred, real, view, precise):
            yield f"{inferred} for {given}, but it is {views[0]()(real)!r}"
