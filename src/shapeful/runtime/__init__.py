"""Tensors, eager calls of operators, and `@checked`.

`x + 1` goes through these, in order:

| Module         | Job                                                                  |
|----------------|----------------------------------------------------------------------|
| `tensor`       | `Tensor.__add__` names the operator: `dispatch.apply("Add", (x, 1))` |
| `eager`        | Hands the call to a tracer, or looks for a plan that it has kept     |
| `arguments/`   | On a miss, reads the arguments and applies the operator's rule       |
| `workarounds/` | Replaces a call that onnxruntime would get wrong with other calls    |
| `execution/`   | Runs a one-node model, and types its result                          |

`methods/` has indexing and NumPy's methods, and `checks/` the parts of `@checked`.

Operators take Tensors, while a Tensor's methods and the workarounds call operators. So that imports
point one way, the upper parts add themselves to the lower ones, and this file loads them.
"""

from shapeful.runtime import eager as eager
from shapeful.runtime.methods import attaching as attaching
from shapeful.runtime.workarounds import general as general
from shapeful.runtime.workarounds import integers as integers
from shapeful.runtime.workarounds import layers as layers
from shapeful.runtime.workarounds import older_engines as older_engines
