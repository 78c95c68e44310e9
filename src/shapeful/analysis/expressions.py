"""One function for each kind of expression.

`evaluate` picks the function by the node's class. For `x[:, 0] + 1`, `_binary` evaluates both
sides, the left one through `_subscript`, and leaves the sum to `operators`.
"""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Final

from shapeful.algebra.size import ANY_AXES, Variadic
from shapeful.analysis import (
    calls,
    containers,
    contents,
    findings,
    imports,
    iteration,
    names,
    numbers,
    operators,
    paths,
)
from shapeful.analysis.attributes import special
from shapeful.analysis.conditions import split, split_on
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Run
from shapeful.analysis.syntax import Definition, parameters
from shapeful.analysis.values import (
    DICT,
    MISSING,
    SET,
    STR,
    UNKNOWN_KEYWORDS,
    Alias,
    Annotation,
    Bound,
    Either,
    Entries,
    Function,
    Obj,
    Pending,
    Range,
    Scope,
    Spread,
    Super,
    Test,
    TypeVariable,
    Unknown,
    Value,
    is_size,
    primitive,
)

OPERATORS: Final[dict[type, str]] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or",
    ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg",
    ast.UAdd: "pos", ast.Invert: "invert", ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt",
    ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip
_NO_PARAMETERS: Final = ast.arguments([], [], None, [], [], None, [])
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def evaluate(run: Run, node: ast.expr) -> Value:
    handler = _HANDLERS.get(type(node))
    value = handler(run, node) if handler else Unknown()
    if run.with_contents and not run.frame.source.installed:
        contents.note(run, node, "", value)
    return value


def _attribute(run: Run, node: ast.Attribute) -> Value:
    owner = evaluate(run, node.value)
    run.frame.node = node
    return run.attribute(owner, names.mangled(run, node.attr))


def _subscript(run: Run, node: ast.Subscript) -> Value:
    owner, index = evaluate(run, node.value), evaluate(run, node.slice)
    run.frame.node = node
    return operators.subscript(run, owner, index)


def _slice(run: Run, node: ast.Slice) -> Value:
    return slice(*(each and evaluate(run, each) for each in (node.lower, node.upper, node.step)))


def _binary(run: Run, node: ast.BinOp) -> Value:
    left, right = evaluate(run, node.left), evaluate(run, node.right)
    run.frame.node = node
    return operators.binary(run, OPERATORS[type(node.op)], left, right)


def _unary(run: Run, node: ast.UnaryOp) -> Value:
    operand = evaluate(run, node.operand)
    run.frame.node = node
    if type(node.op) is ast.Not:
        return numbers.negation(operators.truth(run, operand))
    return operators.unary(run, OPERATORS[type(node.op)], operand)


def _compare(run: Run, node: ast.Compare) -> Value:
    left, results = evaluate(run, node.left), list[bool | Unknown]()
    for op, each in zip(node.ops, node.comparators, strict=True):
        skipped = paths.save(run) if any(e is not True for e in results) else None
        effects, right = run.heap.effects, evaluate(run, each)
        if skipped and run.heap.effects != effects:
            paths.join_with(run, skipped)
        run.frame.node = node
        result = _comparison(run, op, left, right)
        if len(node.ops) == 1 or result is False:
            return result
        results.append(operators.truth(run, result))
        left = right
    return numbers.conjunction(results)


def _comparison(run: Run, op: ast.cmpop, left: Value, right: Value) -> Value:
    if type(op) in OPERATORS:
        return operators.compare(run, OPERATORS[type(op)], left, right)
    if isinstance(op, ast.Is | ast.IsNot):
        found = operators.identical(left, right)
    else:
        found = operators.truth(run, operators.contains(run, right, left))
    return numbers.negation(found) if isinstance(op, ast.IsNot | ast.NotIn) else found


def _boolean(run: Run, node: ast.BoolOp, at: int = 0) -> Value:
    value = evaluate(run, node.values[at])
    if at == len(node.values) - 1:
        return value
    is_and = type(node.op) is ast.And
    decided = operators.truth(run, value)
    if isinstance(decided, bool):
        return _boolean(run, node, at + 1) if decided == is_and else value
    if type(value) is Either:
        kept = [each for each in value.options if operators.truth(run, each) is not is_and]
        value = containers.joined(run, kept)
    rest: list[Value] = []

    def go_on() -> Value:
        rest.append(_boolean(run, node, at + 1))
        return rest[0]

    with paths.converging(run):
        yes, no = (
            split(run, node.values[at]) if _is_simple(node.values[at]) else split_on(run, decided)
        )
        further, done = (yes, no) if is_and else (no, yes)
        result = paths.outcomes(run, [(done, lambda: value), (further, go_on)])
    if rest and type(value) is Test and type(rest[0]) in (Test, bool):
        return (numbers.conjunction if is_and else numbers.disjunction)([value, rest[0]])
    return result


def _is_simple(test: ast.expr) -> bool:
    """Whether evaluating it again, to narrow its variable, can have no effect."""
    match test:
        case ast.Name() | ast.Compare(
            ast.Name() | ast.Attribute(ast.Name()), [_], [ast.Constant()]
        ):
            return True
    return False


def _conditional(run: Run, node: ast.IfExp) -> Value:
    with paths.converging(run):
        yes, no = split(run, node.test)
        ways = [(yes, partial(evaluate, run, node.body)), (no, partial(evaluate, run, node.orelse))]
        return paths.outcomes(run, ways)


def _walrus(run: Run, node: ast.NamedExpr) -> Value:
    value, scope = evaluate(run, node.value), run.frame.scope
    while scope.is_comprehension and scope.parent:
        scope = scope.parent
    findings.record(run, node.target, node.lineno, node.target.id, value)
    contents.note(run, node.target, node.target.id, value)
    names.store(run, node.target.id, value, scope)
    return value


def _items(run: Run, nodes: Sequence[ast.expr]) -> Value:
    if ast.Starred not in map(type, nodes):
        items = tuple([evaluate(run, each) for each in nodes])
        return containers.bounded(run, containers.concatenated(run, [items]))
    parts = [
        iteration.items_of(run, evaluate(run, each.value))
        if type(each) is ast.Starred
        else (evaluate(run, each),)
        for each in nodes
    ]
    flat = [x for part in parts for x in ((part.item,) if type(part) is Many else part)]
    runs = [part for part in parts if type(part) is Many or Variadic in map(type, part)]
    if len(runs) == 1 < len(parts) and all(is_size(each) for each in flat):
        # As in `(*shape, 3)`: the sizes at the ends are still known.
        parts = [(ANY_AXES,) if type(part) is Many else part for part in parts]
    return containers.concatenated(run, parts)


def _set(run: Run, node: ast.Set) -> Value:
    return run.call(SET, [_items(run, node.elts)], {})


def _dict(run: Run, node: ast.Dict) -> Value:
    made = containers.new_dict(run, registry=not node.keys)
    known: dict[Value, Value] = {}
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        key = evaluate(run, key_node) if key_node else MISSING
        value = evaluate(run, value_node)
        if (exact := containers.key_of(key)) is not MISSING:
            known[exact] = value
            continue
        containers.update(run, made, Entries(known))
        known = {}
        if key_node:
            containers.set_entry(run, made, key, value)
        else:
            containers.update(run, made, mapping_entries(run, value))
    containers.update(run, made, Entries(known))
    return made


def mapping_entries(run: Run, value: Value) -> Entries:
    """What `**value` holds."""
    if type(value) is Either:
        found: Entries = paths.for_each_option(run, value, partial(mapping_entries, run))
        return found
    if isinstance(value, Obj) and DICT in value.cls.mro:
        return containers.entries(value)
    if value is None:
        paths.throw(run, "TypeError")
    if type(value) is Obj and type(copy := run.call(DICT, [value], {})) is Obj:
        return containers.entries(copy)
    return Entries({}, value.derived() if isinstance(value, Unknown) else Unknown("lost"))


def _generators(
    run: Run, node: Comprehension, first: Value, home: Scope, emit: Callable[[], None]
) -> None:
    """Call `emit` for each item, in a scope of the comprehension's own."""
    frame, outer = run.frame, run.frame.scope
    scope = Scope({}, home, home.module)
    scope.is_comprehension = True
    run.born(scope)

    def level(at: int, source: Value) -> None:
        clause = node.generators[at]

        def passed(conditions: Sequence[ast.expr]) -> None:
            if conditions:
                yes, no = split(run, conditions[0])
                paths.outcomes(run, [(no, lambda: None), (yes, partial(passed, conditions[1:]))])
            elif at + 1 < len(node.generators):
                level(at + 1, evaluate(run, node.generators[at + 1].iter))
            else:
                emit()

        def turn(item: Value) -> None:
            run.steps += 1
            names.assign(run, clause.target, item, clause.target.lineno)
            frame.turns += 1
            try:
                with paths.converging(run):
                    passed(clause.ifs)
            finally:
                frame.turns -= 1

        iteration.iterate(run, source, turn)

    frame.scope = scope
    try:
        with paths.converging(run):
            level(0, first)
    finally:
        frame.scope = outer


def _comprehension(run: Run, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Value:
    made = containers.new_dict(run) if type(node) is ast.DictComp else run.list_of(())

    def emit() -> None:
        if isinstance(node, ast.DictComp):
            containers.set_entry(run, made, evaluate(run, node.key), evaluate(run, node.value))
        else:
            iteration.append(run, made, evaluate(run, node.elt))

    _generators(run, node, evaluate(run, node.generators[0].iter), run.frame.scope, emit)
    return run.call(SET, [made], {}) if type(node) is ast.SetComp else made


def _generator(run: Run, node: ast.GeneratorExp) -> Value:
    first, made = iteration.started(run, evaluate(run, node.generators[0].iter)), run.frame
    home = made.scope
    home.closure()

    def produce(consumer: Callable[[Value], None]) -> None:
        frame = calls.generator_frame(run, made, home, consumer)
        frame.node, frame.is_root = node, made.is_root
        outer, run.frame = run.frame, frame
        try:
            _generators(run, node, first, home, lambda: frame.on_yield(evaluate(run, node.elt)))
        finally:
            run.frame = outer

    as_function = Function(ast.Lambda(_NO_PARAMETERS, node), home)
    return iteration.iterator(run, Pending(produce, (as_function, first)))


def _yield(run: Run, node: ast.Yield | ast.YieldFrom) -> Value:
    value = evaluate(run, node.value) if node.value else None
    frame = run.frame

    def emit(item: Value) -> None:
        frame.node = node
        if type(frame.promise) is Alias and frame.promise.origin in ("iterator", "sequence"):
            item = calls.kept_promise(run, item, frame.promise.args[0], "the item")
        frame.on_yield(item)

    if type(node) is ast.Yield:
        emit(value)
    else:
        iteration.iterate(run, value, emit)
    return Unknown()


def _formatted(run: Run, node: ast.JoinedStr) -> Value:
    pieces = [evaluate(run, each) for each in node.values]
    vague = next((each for each in pieces if type(each) is not str), None)
    if vague is None:
        return "".join(pieces)
    return vague.derived(STR) if isinstance(vague, Unknown) else Unknown("lost", None, STR)


def _format(run: Run, node: ast.FormattedValue) -> Value:
    value = evaluate(run, node.value)
    if node.conversion != -1:
        value = run.call(
            run.named("builtins." + ("str" if node.conversion == 115 else "repr")), [value], {}
        )
    spec = evaluate(run, node.format_spec) if node.format_spec else ""
    if type(value) is str and spec == "":
        return value
    return run.call(run.named("builtins.format"), [value, spec], {})


def _call(run: Run, node: ast.Call) -> Value:
    receiver: Value = None
    if type(node.func) is ast.Attribute:
        receiver = evaluate(run, node.func.value)
        run.frame.node = node.func
        callee = run.attribute(receiver, names.mangled(run, node.func.attr))
    else:
        callee = evaluate(run, node.func)
    args: list[Value] = []
    for each in node.args:
        if type(each) is not ast.Starred:
            args.append(evaluate(run, each))
        elif type(items := iteration.items_of(run, value := evaluate(run, each.value))) is Many:
            args.append(Spread(items, value if type(value) is Range else None))
        else:
            args += items
    kwargs: dict[str, Value] = {}
    for keyword in node.keywords:
        value = evaluate(run, keyword.value)
        if keyword.arg is not None:
            kwargs[keyword.arg] = value
            continue
        found = mapping_entries(run, value)
        kwargs.update((k, v) for k, v in found.known.items() if type(k) is str and v is not MISSING)
        if found.rest is not MISSING:
            kwargs[UNKNOWN_KEYWORDS] = found.rest
    run.frame.node = node
    if isinstance(callee, Unknown) and type(node.func) is ast.Attribute:
        # A method that is not known may change its instance. A callable attribute cannot.
        owner = receiver.receiver if type(receiver) is Super else primitive(receiver)
        if type(owner) is Obj and node.func.attr not in owner.slots:
            args.insert(0, owner)
    return calls.call(run, callee, args, kwargs)


def define_function(run: Run, node: Definition) -> Function:
    frame, home = run.frame, run.frame.scope
    outer = home.closure()
    if variables := {
        each.name: TypeVariable(each.name) for each in getattr(node, "type_params", ())
    }:
        outer = home = Scope(variables, outer, outer.module)
    function = Function(node, outer)
    function.in_class = frame.scope.is_class and "__module__" in frame.scope.slots
    around = frame.function.owner if frame.function else None
    function.owner = frame.scope if function.in_class else around
    written = node.args
    if written.defaults:
        positional = [*written.posonlyargs, *written.args][-len(written.defaults) :]
        for parameter, default in zip(positional, written.defaults, strict=True):
            function.defaults[parameter.arg] = _default(run, default)
    for parameter, maybe in zip(written.kwonlyargs, written.kw_defaults, strict=True):
        if maybe is not None:
            function.defaults[parameter.arg] = _default(run, maybe)
    if not isinstance(node, ast.Lambda) and not frame.source.polyfill:
        hints = {each.arg: each.annotation for each in parameters(node)} | {"return": node.returns}
        function.annotations = {n: Annotation(each, home) for n, each in hints.items() if each}
    return function


def _default(run: Run, node: ast.expr) -> Value:
    """In an installed module, a default such as `nn.ReLU` is looked up only if it is used."""
    frame = run.frame
    if frame.source.lazy and frame.function is None and type(node) is ast.Attribute:
        return imports.deferred_expression(run, node)
    return evaluate(run, node)


def _await(run: Run, node: ast.Await | ast.Starred) -> Value:
    """A coroutine runs when it is called, so it stands for its result."""
    value = evaluate(run, node.value)
    if type(value) is Obj and type(special(run, value, "__await__")) is Bound:
        return calls.unfollowed(run, Unknown("lost"), [value], "`__await__` is not followed")
    return value


_HANDLERS: Final[dict[type, Callable[[Run, Any], Value]]] = {
    ast.Constant: lambda run, node: node.value,
    ast.Name: lambda run, node: names.load(run, node.id),
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.Compare: _compare,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.NamedExpr: _walrus,
    ast.Tuple: lambda run, node: _items(run, node.elts),
    ast.List: lambda run, node: run.list_of(_items(run, node.elts)),
    ast.Set: _set,
    ast.Dict: _dict,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.DictComp: _comprehension,
    ast.GeneratorExp: _generator,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
    ast.JoinedStr: _formatted,
    ast.FormattedValue: _format,
    ast.Call: _call,
    ast.Lambda: define_function,
    ast.Await: _await,
    ast.Starred: _await,
}
