"""Seeded damage to models."""

import onnx
from onnx import helper, numpy_helper

from shapeful.onnx_files.loading import all_nodes

NUMBERS = (0, 1, -1, 2, -2, 3, 5, 65, -100, 10**6, 2**31 - 1, 2**62, 2**63 - 1, -(2**63))
FLOATS = (0.0, -1.0, 0.5, 1e30, 1e-30, float("inf"), float("nan"))


def flipped(data, random):
    damaged = bytearray(data)
    for _ in range(random.randint(1, 3)):
        damaged[random.randrange(len(damaged))] ^= 1 << random.randrange(8)
    return bytes(damaged)


def mutated(model, random):
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for _ in range(random.randint(1, 3)):
        random.choice(_MUTATIONS)(copy, random.choice(list(all_nodes(copy))), random)
    return copy


def _attribute(model, node, random):
    kinds = {each.name: each.type for each in node.attribute}
    if onnx.defs.has(node.op_type, node.domain):
        schema = onnx.defs.get_schema(node.op_type, node.domain)
        kinds |= {name: int(each.type) for name, each in schema.attributes.items()}
    name = random.choice(sorted(kinds) or ["axis"])
    kind = kinds.get(name) if random.random() < 0.85 else random.randint(0, 14)
    kept = [each for each in node.attribute if each.name != name]
    del node.attribute[:]
    node.attribute.extend(kept)
    if random.random() < 0.9:
        count = random.choice((0, 1, 2, 2, 3, 4, 6))
        node.attribute.add(
            name=name,
            type=kind,
            i=random.choice(NUMBERS),
            f=random.choice(FLOATS),
            s=random.choice((b"", b"SAME_UPPER", b"VALID", b"\xff\x1b", b"ij,j...->i", b"->")),
            ints=random.choices(NUMBERS[: random.choice((6, 14))], k=count),
            floats=random.choices(FLOATS, k=count),
            strings=[b"a"] * count,
        )


def _arity(model, node, random):
    names = random.choice((node.input, node.output))
    choice = random.randrange(4) if names else 0
    if choice == 0:
        names.append(random.choice([*node.input, "extra", ""]))
    elif choice == 1:
        del names[random.randrange(len(names))]
    else:
        names[random.randrange(len(names))] = random.choice([*node.input, *node.output, ""])


def _constant_input(model, node, random):
    shape = random.choice(((), (0,), (1,), (2,), (3,), (4,), (2, 2), (0, 2)))
    dtype, pool = random.choice(((7, NUMBERS), (7, NUMBERS[:7]), (1, FLOATS), (9, (0, 1))))
    count = numpy_helper.to_array(helper.make_tensor("", 7, (len(shape),), shape)).prod()
    name = f"constant{random.random()}"
    model.graph.initializer.append(
        helper.make_tensor(name, dtype, shape, random.choices(pool, k=count))
    )
    if node.input:
        node.input[random.randrange(len(node.input))] = name


def _input_shape(model, node, random):
    if not model.graph.input:
        return
    tensor = random.choice(model.graph.input).type.tensor_type
    dims, choice = tensor.shape.dim, random.randrange(6)
    if choice == 0:
        tensor.ClearField("shape")
    elif choice == 1 or not dims:
        dims.add(dim_value=random.choice(NUMBERS))
    elif choice == 2:
        del dims[random.randrange(len(dims)) :]
    elif choice == 3:
        random.choice(dims).dim_param = random.choice(("n", "2*n", "n-m", "n//m", "", "min(n,3)"))
    else:
        random.choice(dims).dim_value = random.choice(NUMBERS)


def _opset(model, node, random):
    random.choice(model.opset_import).version = random.randint(-1, 31)


_MUTATIONS = (*[_attribute, _constant_input, _input_shape] * 2, _arity, _opset)
