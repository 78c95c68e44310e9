"""Calls whose arguments count axes, as `axis=x.ndim - 1` does, where x has a `*batch`."""

from collections.abc import Callable, Sequence
from typing import Any

from mypy.types import Type

from shapeful.algebra.size import CannotTell
from shapeful.algebra.types import TensorType
from shapeful.errors import TensorTypeError
from shapeful.rules.ranks import Inputs, over_ranks
from shapeful_mypy.results import is_lost
from shapeful_mypy.scope import Scope


def for_every_rank(handler: Callable[[Scope, Any], Type], scope: Scope, ctx: Any) -> Type:
    """Read the call anew for each number of axes, and keep what all the results agree on."""
    evaluator = scope.evaluator
    if not scope.has_batch or not scope.flow.counts_axes:
        return handler(scope, ctx)

    def attempt(inputs: Inputs) -> Sequence[TensorType]:
        evaluator.run = inputs[0].shape if inputs and isinstance(inputs[0], TensorType) else None
        result = evaluator.of_type(handler(scope, ctx))
        if not isinstance(result, TensorType):
            raise CannotTell
        return [result]

    found: object = None
    scope.is_trying, evaluator.counted = True, None
    try:
        if is_lost(attempt(())[0]) and evaluator.counted is not None:
            (found,) = over_ranks(attempt, [TensorType(shape=(evaluator.counted,))], 4)
    except (CannotTell, TensorTypeError):
        pass
    finally:
        scope.is_trying, evaluator.run = False, None
    if isinstance(found, TensorType) and not is_lost(found):
        return scope.codec.write(found)
    return handler(scope, ctx)
