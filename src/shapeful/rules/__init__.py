"""The types of each operator's outputs, from those of its inputs. It needs only the algebra.

>>> from shapeful.algebra.parser import parse_shape
>>> (pooled,) = infer("MaxPool", parse_shape("n 3 h 9"), kernel_shape=(2, 2), strides=(2, 2))
>>> print(pooled)
"n 3 h//2 4"

`registry` says how a rule is written, and `operator` how one is applied.
"""

from shapeful.rules.operator import Operator, find_operator, infer
from shapeful.rules.registry import rule
from shapeful.rules.schema import UnknownOperator

__all__ = ["Operator", "UnknownOperator", "find_operator", "infer", "rule"]
