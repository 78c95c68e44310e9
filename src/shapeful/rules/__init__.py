"""(input types, attributes) -> output types, for every operator. Imports only the standard library.

`registry` says how a rule is written, and `operator` how one is applied.
"""

from shapeful.rules.operator import Operator, find_operator, infer
from shapeful.rules.registry import rule
from shapeful.rules.schema import UnknownOperator

__all__ = ["Operator", "UnknownOperator", "find_operator", "infer", "rule"]
