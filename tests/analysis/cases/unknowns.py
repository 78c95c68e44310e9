# ruff: noqa
"""What the analysis cannot know, and must not guess."""

import argparse
import contextlib
import itertools
import os

import numpy as np

from tests.analysis.program_helpers import (
    Box, Crate, Refused, bump, even, forgiving, hidden, logged, push, resized, same, sized,
)  # fmt: skip

STATE, ROWS, BOX = {"size": 1, "fixed": 2}, [], Box(1)


def a_global_is_read_before_a_callee_changes_it(flag):
    return sized(STATE["size"], len(ROWS), BOX.size, _change_globals())


def _change_globals():
    alias = BOX
    setattr(alias, "size", push(ROWS, 0) + bump(STATE, "size"))
    return 0


def other_entries_of_that_global_stay_known():
    return sized(STATE["fixed"])


class _Queue:
    def __init__(self):
        self.rows = []

    def add(self):
        push(self.rows, np.zeros(3))

    def joined(self):
        return np.zeros(3 * len(self.rows)) + np.zeros(6)


def a_method_changes_its_instance_through_a_callee(flag):
    queue = _Queue()
    queue.add(), queue.add()
    return sized(*queue.joined().shape)


def a_closure_is_called_before_an_attribute_changes(flag):
    box = Box(3)

    def add():
        return np.zeros(box.size) + np.zeros(3)

    first = add()
    box.size = 4
    return sized(len(first))


def unknown_code_keeps_a_list(flag):
    items = [1]
    alias = same(items)
    items.clear()
    alias.append(2)
    return sized(len(items))


def unknown_code_keeps_a_closure(flag):
    size = 1

    def grow():
        nonlocal size
        size += 1

    later = same(grow)
    size = 5
    later()
    return sized(size)


def an_unseen_closure_hands_a_list_on(flag):
    items = []
    hidden(lambda: push(items, 1))
    return sized(len(items))


def unknown_code_changes_a_list_and_raises(flag):
    items = []
    try:
        hidden(lambda: even(push(items, 1)))
    except Refused:
        count = len(items)
    return sized(count)


def keys_in_either_order(flag):
    table = {"a": 1, "b": 2} if flag else {"b": 2, "a": 1}
    return sized(*table.values())


def a_key_that_may_be_there_is_set_again(flag):
    table = {"a": 1} if flag else {}
    table["b"] = 2
    table["a"] = 3
    return sized(*table.values())


def a_generator_is_resumed(flag):
    items = []
    numbers = logged(items, 3)
    next(numbers)
    items.clear()
    next(numbers)
    return sized(len(items))


def only_part_of_a_generator_is_taken(flag):
    first, second, third = [], [], []
    list(zip(range(2), logged(first, 5)))
    any(logged(second, 5))
    list(itertools.islice(logged(third, 5), 2))
    return sized(len(first), len(second), len(third))


def an_attribute_may_be_missing(flag):
    return sized(getattr(Crate(1 if flag else 2), "abc", 7))


def a_handler_returns_or_raises(flag):
    def size():
        try:
            hidden(even, 3 if flag else 2)
            return 1
        except ValueError:
            if flag:
                return 5
            raise

    return sized(size())


def a_generator_swallows_the_error(flag):
    def size():
        with forgiving([]):
            if flag:
                raise KeyError
            return 1
        return 2

    return sized(size())


def a_generator_is_entered_by_a_stack(flag):
    box = Box(1)
    with contextlib.ExitStack() as stack:
        stack.enter_context(resized(box, 5))
        box.size = 7
    return sized(box.size)


def only_the_first_turn_takes_a_branch(flag):
    x = np.zeros(3)
    for at, _ in enumerate(same([1, 2, 3, 4, 5])):
        if at == 0:
            x = x @ np.zeros((3, 4))
    return sized(len(x))


def a_loop_has_at_most_one_turn(flag):
    x = np.zeros(3)
    for weight in [np.zeros((3, 4))] if flag else []:
        x = x @ weight
    return sized(len(x))


def a_check_that_fails_is_caught(flag):
    x = np.zeros((3, 2))
    try:
        even(x.shape[0])
    except Refused as error:
        size = error.amount
    return sized(size)


def the_environment(flag):
    return sized(os.environ.get("PATH", "") == "", len(os.getenv("PATH", "a")) > 1)


def command_line_defaults(flag):
    parser = argparse.ArgumentParser()
    parser.add_argument("--size", type=int, default=3)
    return sized(parser.parse_args(["--size=4"] * flag).size)


def subclasses_of_dict_and_list_override(flag):
    class Padded(list):
        def __iter__(self):
            return iter([*super().__iter__(), 0])

        def __len__(self):
            return 7

    class Defaults(dict):
        def __getitem__(self, key):
            return 3

    return sized(len(Padded([1])), len([each for each in Padded([1])]), Defaults(a=1)["a"])


def keys_that_are_equal_but_not_the_same(flag):
    class Key(Box):
        def __eq__(self, other):
            return self.size == other.size

        def __hash__(self):
            return 0

    table = {Key(1): 1}
    table[Key(1)] = 2
    return sized(len(table), table[Key(1)], len({Key(1), Key(1)}))


def a_set_has_an_order_of_its_own(flag):
    return sized(*{9, 1, 4})


def a_value_is_sent_into_a_generator(flag):
    items = []

    def collect():
        while True:
            items.append((yield))

    sink = collect()
    next(sink)
    sink.send(1)
    return sized(len(items))


def text_is_executed(flag):
    scope = {"size": 1}
    exec("size = 2", scope)
    return sized(scope["size"])


def a_list_is_changed_through_its_bound_method(flag):
    items = []
    hidden(items.append, 1)
    return sized(len(items))


def a_key_function_has_effects(flag):
    seen = []
    max(same([1, 2]), key=lambda each: push(seen, each))
    return sized(len(seen))
