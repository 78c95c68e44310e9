"""Which assignment gave a variable its value, and which conditions hold, at each place in a module.

mypy keeps ints as `int`, so that ordinary code checks as it always did. A size is found instead by
following a name back to the expression that was assigned to it.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Final, NamedTuple, TypeAlias

from mypy import nodes, patterns
from mypy.nodes import Context, Expression, MypyFile, NameExpr, Statement, Var
from mypy.server.subexpr import get_subexpressions

from shapeful_mypy.syntax import insists, is_rank, leaves

Position: TypeAlias = tuple[int, int]
_END: Final = (1 << 60, 0)
ADDERS: Final = ("append", "appendleft", "add", "extend", "insert", "setdefault", "update")


def start_of(node: Context) -> Position:
    return node.line, node.column


def end_of(node: Context) -> Position:
    return node.end_line or node.line, node.end_column or node.column


def opts_in(tree: MypyFile) -> bool:
    """Whether the module imports shapeful or jaxtyping, and so wants its NumPy calls followed."""
    return any(map(_imports_us, tree.imports)) and not _is_ours(tree.fullname)


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] in ("shapeful", "jaxtyping")


@lru_cache(maxsize=1024)
def _imports_us(statement: nodes.ImportBase) -> bool:
    if isinstance(statement, nodes.ImportFrom | nodes.ImportAll):
        return not statement.relative and _is_ours(statement.id)
    return isinstance(statement, nodes.Import) and any(_is_ours(name) for name, _ in statement.ids)


class Place(NamedTuple):
    """Where a statement stands."""

    statement: Statement
    block_end: Position
    """What the statement establishes holds up to here."""
    function: nodes.FuncItem | None
    loops: tuple[tuple[Position, Position], ...]
    conditional: bool
    """Whether it is in a branch of an `if` within the innermost loop."""
    block: Sequence[Statement] = ()


class Unpacked(NamedTuple):
    """One target of `a, *b, c = ...`."""

    at: int
    of: int
    star: int | None


class Assignment(NamedTuple):
    since: Position
    place: Place
    value: Expression | nodes.Argument | None
    """None if it cannot be followed, as for a loop's variable."""
    path: tuple[Unpacked, ...] = ()


class Condition(NamedTuple):
    start: Position
    end: Position
    test: Expression
    holds: bool


class Flow:
    def __init__(self, tree: MypyFile) -> None:
        self.tree: Final = tree
        self.opted_in: Final = opts_in(tree)
        self.conditions: Final[dict[nodes.FuncItem | None, list[Condition]]] = defaultdict(list)
        self.changing_attributes: Final[set[str]] = set()
        """The names of attributes that are stored other than when their object is made."""
        self.global_assignments: Final[dict[str, list[Assignment]]] = defaultdict(list)
        """By name, which serves before mypy has resolved names. A `global` statement counts."""
        self._assignments: dict[Var, list[Assignment]] = defaultdict(list)
        self._changed_in_place: Counter[object] = Counter()
        self._stored_into: set[str] = set()
        self.initialisers: Final[dict[str, list[Assignment]]] = defaultdict(list)
        """What is stored in each attribute when its object is made."""
        self.unpackings: Final[list[nodes.AssignmentStmt]] = []
        self._has_closures = False
        self.functions: Final[set[nodes.FuncItem]] = set()
        self.single_returns: Final[dict[nodes.FuncItem, Expression]] = {}
        """For each function whose last statement is its only `return`, what that returns."""
        self.loops_left_early: Final[set[Statement]] = set()
        self.returns: Final[dict[nodes.FuncItem, list[Expression]]] = defaultdict(list)
        self._appends: dict[object, dict[Statement, Expression]] = defaultdict(dict)
        self._counters: list[tuple[Position, Position, Expression, Expression]] = []
        self._starts: list[Position] = []
        self._places: list[Place] = []
        top = Place(nodes.PassStmt(), _END, None, (), False)
        self._starts.append((-1, -1))
        self._places.append(top)
        self._block(tree.defs, _END, top)
        self._expressions = get_subexpressions(tree)
        for expression in self._expressions:
            if type(expression) in _BRANCHING:
                self._expression(expression)

    def place_of(self, node: Context) -> Place:
        return self._places[bisect_right(self._starts, start_of(node)) - 1]

    def assignments_to(self, variable: Var) -> Sequence[Assignment]:
        return self._assignments.get(variable, ())

    def assignment_to(self, name: NameExpr) -> Assignment | None:
        """The one assignment that surely gave the name its value where it stands."""
        found = self._assignments.get(name.node) if isinstance(name.node, Var) else None
        if not found or len(found) == 1:
            return found[0] if found else None
        here, place = start_of(name), self.place_of(name)
        earlier = [each for each in reversed(found) if each.since <= here]
        last = max(earlier, key=_since, default=None)
        if last is None or here >= last.place.block_end:
            return None
        later_loops = [loop for loop in place.loops if loop not in last.place.loops]
        if any(
            each.place.function is not place.function
            or any(loop in each.place.loops for loop in later_loops)
            for each in found
        ):
            return None
        return last

    def name_at(self, name: str, node: Context, functions: Sequence[nodes.FuncItem]) -> NameExpr:
        """The expression that the name would be, if it were written there in those functions."""
        written = NameExpr(name)
        written.set_line(node)
        local = {
            found[0].place.function: variable
            for variable, found in self._assignments.items()
            if variable.name == name and not variable.fullname.startswith(f"{self.tree.fullname}.")
        }
        outer = self.tree.names.get(name)
        written.node = next(
            (local[each] for each in reversed(functions) if each in local),
            outer.node if outer else None,
        )
        written.fullname = written.node.fullname if written.node else name
        return written

    def may_change(self, variable: Var) -> bool:
        """Whether a list in this variable may be changed in place."""
        changed = (self._changed_in_place, self._method_calls, self._handed_on, self._grown_within)
        return any(variable in each for each in changed)

    def appends_to(self, variable: Var) -> dict[Statement, Expression] | None:
        """The statements that append or store an item, if nothing else can change the list."""
        appends = self._appends[variable]
        changes = self._method_calls[variable] + self._changed_in_place[variable]
        return appends if len(appends) == changes and variable not in self._handed_on else None

    def invariants_for(self, method: nodes.FuncItem) -> Iterator[Condition]:
        """What an object's constructor has made sure of."""
        for name in ("__init__", "__post_init__") if method.info else ():
            maker = method.info.get_method(name)
            if not isinstance(maker, nodes.FuncDef) or maker not in self.conditions:
                continue
            # A parameter of the same name would be taken for the constructor's.
            if (
                start_of(maker) < start_of(method)
                and len({*maker.arg_names} & {*method.arg_names}) < 2
            ):
                end = self.place_of(maker.body.body[0]).block_end
                for each in self.conditions[maker]:
                    place = self.place_of(each.test)
                    if (
                        each.end == end
                        and place.block is maker.body.body
                        and insists(place.statement, each.holds)
                    ):
                        yield each

    def is_rebound_out_of_sight(self, name: NameExpr) -> bool:
        """Whether another function, or code that mypy has yet to reach, assigns the variable."""
        found = self._assignments.get(name.node) if isinstance(name.node, Var) else None
        if not found or len(found) == 1 or not (self._has_closures or name.kind == nodes.GDEF):
            return False
        home, here = found[0].place.function, self.place_of(name).function
        return any(
            each.place.function is not here
            and (each.place.function is not home or each.since > start_of(name))
            for each in found
        )

    def counters_at(self, node: Context) -> Iterator[tuple[Var, nodes.CallExpr]]:
        """The variable and the `range` of each such loop around the node."""
        for start, end, target, iterable in self._counters:
            match target, iterable:
                case (
                    NameExpr(node=Var() as variable),
                    nodes.CallExpr(callee=NameExpr(fullname="builtins.range")) as call,
                ) if start <= start_of(node) < end:
                    yield variable, call

    @cached_property
    def times_defined(self) -> Counter[str]:
        """How often an attribute of each name is given a value or a getter."""
        names = Counter(each.name for each in self.functions)
        for table in (self.initialisers, self.global_assignments):
            names.update({name: len(found) for name, found in table.items()})
        return names

    @cached_property
    def counts_axes(self) -> bool:
        return any(map(is_rank, self._expressions))

    @cached_property
    def sets_attributes_by_name(self) -> bool:
        return any(
            isinstance(each, NameExpr | nodes.MemberExpr) and each.name in _BY_NAME
            for each in self._expressions
        )

    @cached_property
    def refilled_attributes(self) -> set[str]:
        """The names of attributes that get new items, if they are lists or dicts."""
        return self._stored_into | {
            each.expr.name
            for each in self._expressions
            if type(each) is nodes.MemberExpr
            and type(each.expr) is nodes.MemberExpr
            and each.name in ADDERS
        }

    @cached_property
    def _method_calls(self) -> Counter[object]:
        return Counter(
            each.expr.node
            for each in self._expressions
            if type(each) is nodes.MemberExpr and type(each.expr) is NameExpr
        )

    @cached_property
    def _grown_within(self) -> set[object]:
        """The `rows` of `rows[0].append(x)`."""
        return {
            getattr(each.expr.base, "node", None)
            for each in self._expressions
            if type(each) is nodes.MemberExpr
            and type(each.expr) is nodes.IndexExpr
            and each.name in ADDERS
        }

    @cached_property
    def _handed_on(self) -> set[object]:
        """The variables whose objects get another name, by an assignment or as an argument."""
        values: list[object] = [each.value for all_ in self._assignments.values() for each in all_]
        for call in self._expressions:
            if type(call) is nodes.CallExpr:
                home = getattr(call.callee, "fullname", "").partition(".")[0]
                if home not in ("builtins", "numpy", "shapeful"):
                    pairs = zip(call.args, call.arg_kinds, strict=True)
                    values += [argument for argument, kind in pairs if not kind.is_star()]
        return {each.node for each in values if type(each) is NameExpr}

    def _block(
        self, body: Sequence[Statement], end: Position, outer: Place, lasts: Position | None = None
    ) -> None:
        """`lasts` is how far its effects hold, if the code after it is reached only that way."""
        ends = [*map(start_of, body[1:]), end]
        for statement, after in zip(body, ends, strict=False):
            place = Place(
                statement, lasts or end, outer.function, outer.loops, outer.conditional, body
            )
            self._starts.append(max(start_of(statement), self._starts[-1]))
            self._places.append(place)
            if type(statement) is nodes.AssignmentStmt:
                if type(statement.rvalue) is nodes.TupleExpr:
                    self.unpackings.append(statement)
                known = not isinstance(statement.rvalue, nodes.TempNode)
                for target in statement.lvalues if known else ():
                    self._assign(target, Assignment(after, place, statement.rvalue))
            else:
                self._statement(statement, after, place)

    def _blocks(
        self,
        blocks: Sequence[nodes.Block | None],
        end: Position,
        place: Place,
        only_way_on: nodes.Block | None = None,
    ) -> None:
        bodies = [block.body for block in blocks if block and block.body]
        ends = [*(start_of(body[0]) for body in bodies[1:]), end]
        for body, after in zip(bodies, ends, strict=False):
            # An earlier branch's effects do not hold in the later one that leaves.
            goes_on = only_way_on is not None and body is only_way_on.body and after == end
            self._block(body, after, place, place.block_end if goes_on else None)

    def _statement(self, statement: Statement, after: Position, place: Place) -> None:
        start = start_of(statement)
        conditions = self.conditions[place.function]
        unknown = Assignment(start, place, None)
        match statement:
            case nodes.OperatorAssignmentStmt(op=sign, lvalue=target, rvalue=value):
                total = nodes.OpExpr(sign, target, value)
                total.set_line(statement)
                self._assign(target, Assignment(after, place, total))
                self._changed_in_place[getattr(target, "node", None)] += 1
            case nodes.AssertStmt(expr=test):
                conditions.append(Condition(after, place.block_end, test, True))
            case nodes.IfStmt(expr=[test, *_], body=[body, *_], else_body=otherwise):
                middle = start_of(otherwise.body[0]) if otherwise and otherwise.body else after
                if body.body:
                    conditions.append(Condition(start_of(body.body[0]), middle, test, True))
                conditions.append(Condition(middle, after, test, False))
                for block, holds in ((body, False), (otherwise, True)):
                    if leaves(block):
                        conditions.append(Condition(after, place.block_end, test, holds))
                only_way_on = otherwise if leaves(body) else None
                self._blocks(
                    [body, otherwise], after, place._replace(conditional=True), only_way_on
                )
            case nodes.ExpressionStmt(
                expr=nodes.CallExpr(
                    callee=nodes.MemberExpr(expr=NameExpr(node=variable), name="append"),
                    args=[item],
                )
            ):
                self._appends[variable][statement] = item
            case nodes.ReturnStmt(expr=returned) if place.function:
                self.returns[place.function].append(returned or NameExpr("None"))
                alone = len(self.returns[place.function]) == 1 and not place.function.is_generator
                if returned and alone and statement is place.function.body.body[-1]:
                    self.single_returns[place.function] = returned
            case nodes.BreakStmt() | nodes.ContinueStmt() if place.loops:
                self.loops_left_early.add(self.place_of(Context(*place.loops[-1][0])).statement)
            case nodes.ForStmt() | nodes.WhileStmt():
                inside = place._replace(loops=(*place.loops, (start, after)), conditional=False)
                otherwise = statement.else_body
                middle = start_of(otherwise.body[0]) if otherwise and otherwise.body else after
                turn = end_of(statement.expr), middle
                if isinstance(statement, nodes.ForStmt):
                    self._assign(statement.index, Assignment(turn[0], inside, None))
                    self._counters.append((*turn, statement.index, statement.expr))
                else:
                    conditions.append(Condition(*turn, statement.expr, True))
                    self._places[-1] = inside
                self._blocks([statement.body, statement.else_body], after, inside)
            case nodes.WithStmt(target=targets, body=body):
                for each in targets:
                    self._assign(each, unknown)
                self._block(body.body, after, place, place.block_end)
            case nodes.TryStmt():
                for each in statement.vars:
                    self._assign(each, unknown)
                last = [statement.else_body, statement.finally_body]
                self._blocks([statement.body, *statement.handlers, *last], after, place)
            case nodes.MatchStmt():
                ends = [*map(start_of, statement.patterns[1:]), after]
                for pattern, guard, end in zip(
                    statement.patterns, statement.guards, ends, strict=True
                ):
                    self._case(statement.subject, pattern, guard, place._replace(block_end=end))
                self._blocks(statement.bodies, after, place._replace(conditional=True))
            case nodes.DelStmt(expr=target):
                self._assign(target, unknown)
            case nodes.GlobalDecl(names=names):
                for each_name in names:
                    self.global_assignments[each_name].append(unknown)
            case nodes.ClassDef(defs=body):
                # A dataclass's generated methods come last, but have the class's position.
                written = [
                    each
                    for each in body.body
                    if each.line > statement.line or type(each) is nodes.AssignmentStmt
                ]
                self._block(written, after, place)
            case nodes.OverloadedFuncDef(items=items, impl=implementation):
                self._block([*items, *filter(None, [implementation])], after, place)
            case nodes.Decorator(func=function) | (nodes.FuncDef() as function):
                self.functions.add(function)
                self._has_closures |= place.function is not None
                inside = Place(statement, after, function, (), False)
                for argument in getattr(function, "arguments", ()):
                    self._assignments[argument.variable].append(Assignment(start, inside, argument))
                self._block(function.body.body, after, inside)

    def _case(
        self, subject: Expression, pattern: patterns.Pattern, guard: Expression | None, place: Place
    ) -> None:
        conditions, start = self.conditions[place.function], start_of(pattern)
        parts = pattern.patterns if isinstance(pattern, patterns.SequencePattern) else None
        paths: dict[object, tuple[Unpacked, ...]] = {}
        if isinstance(pattern, patterns.ValuePattern):
            test = nodes.ComparisonExpr(["=="], [subject, pattern.expr])
            conditions.append(Condition(start, place.block_end, test, True))
        elif parts is not None and patterns.StarredPattern not in map(type, parts):
            count = nodes.CallExpr(NameExpr("len"), [subject], [nodes.ARG_POS], [None])
            assert isinstance(count.callee, NameExpr)
            count.callee.fullname = "builtins.len"
            test = nodes.ComparisonExpr(["=="], [count, nodes.IntExpr(len(parts))])
            conditions.append(Condition(start, place.block_end, test, True))
            paths = {
                part.name: (Unpacked(at, len(parts), None),)
                for at, part in enumerate(parts)
                if isinstance(part, patterns.AsPattern)
            }
        for name in get_subexpressions(pattern):
            path = paths.get(name)
            self._assign(name, Assignment(start, place, subject if path else None, path or ()))
        if guard is not None:
            conditions.append(Condition(end_of(guard), place.block_end, guard, True))

    def _expression(self, expression: Expression) -> None:
        branches: list[tuple[Expression, Expression, bool]] = []
        match expression:
            case nodes.AssignmentExpr(target=target, value=value):
                # It may be skipped, so it is followed only if the name has no other assignment.
                place = self.place_of(expression)._replace(block_end=end_of(expression))
                self._assign(target, Assignment(end_of(expression), place, value))
            case nodes.GeneratorExpr(left_expr=item):
                branches = [(item, test, True) for tests in expression.condlists for test in tests]
                for loop in zip(expression.indices, expression.sequences, strict=True):
                    self._counters.append((start_of(item), end_of(item), *loop))
            case nodes.ConditionalExpr(cond=test, if_expr=first, else_expr=second):
                branches = [(first, test, True), (second, test, False)]
            case nodes.OpExpr(op="and" | "or" as word, left=test, right=rest):
                branches = [(rest, test, word == "and")]
        for branch, test, holds in branches:
            condition = Condition(start_of(branch), end_of(branch), test, holds)
            self.conditions[self.place_of(expression).function].append(condition)

    def _assign(self, target: Expression | None, assignment: Assignment) -> None:
        if isinstance(target, NameExpr):
            if assignment.place.function is None:
                self.global_assignments[target.name].append(assignment)
            if isinstance(target.node, Var):
                self._assignments[target.node].append(assignment)
        elif isinstance(target, nodes.MemberExpr):
            self._store(target, assignment)
        elif isinstance(target, nodes.IndexExpr):
            variable, statement = getattr(target.base, "node", None), assignment.place.statement
            self._changed_in_place[variable] += 1
            if isinstance(statement, nodes.AssignmentStmt) and statement.lvalues == [target]:
                self._appends[variable][statement] = statement.rvalue
            if isinstance(target.base, nodes.MemberExpr):
                self._stored_into.add(target.base.name)
        elif isinstance(target, nodes.TupleExpr | nodes.ListExpr):
            items = target.items
            star = next((i for i, each in enumerate(items) if type(each) is nodes.StarExpr), None)
            for index, item in enumerate(items):
                path = (*assignment.path, Unpacked(index, len(items), star))
                inner = item.expr if isinstance(item, nodes.StarExpr) else item
                self._assign(inner, assignment._replace(path=path))

    def _store(self, attribute: nodes.MemberExpr, assignment: Assignment) -> None:
        function, earlier = assignment.place.function, self.initialisers[attribute.name]
        making = function.arg_names[:1] if function and function.name.endswith("init__") else ()
        own = isinstance(attribute.expr, NameExpr) and attribute.expr.name in making
        if not own or any(each.place.function is function for each in earlier):
            self.changing_attributes.add(attribute.name)
        earlier.append(assignment)


_BRANCHING: Final = frozenset(
    (nodes.AssignmentExpr, nodes.ConditionalExpr, nodes.OpExpr, nodes.GeneratorExpr)
)
_BY_NAME: Final = frozenset(("setattr", "__setattr__", "__dict__", "vars"))


def _since(assignment: Assignment) -> Position:
    return assignment.since
