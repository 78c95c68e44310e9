# ruff: noqa
"""Objects that are reached in more than one way, and state that changes between two looks."""

import collections
import copy
import dataclasses
import functools
import heapq
import itertools
import threading

import numpy as np

from tests.analysis.program_helpers import Box, Config, Crate, hidden, push, same, sized


def rows_of_a_long_list(flag):
    rows = [[] for _ in range(300)]
    rows[0].append(1)
    return sized(len(rows[0]), len(rows[1]))


def one_row_repeated(flag):
    rows = [[]] * (3 if flag else 4)
    rows[0].append(1)
    rows[1].append(1)
    return sized(len(rows[2]))


def instances_made_in_a_loop(flag):
    boxes = []
    for _ in range(7 if flag else 8):
        boxes.append(Box(1))
    boxes[0].size = 5
    boxes[1].size = 6
    return sized(boxes[0].size, boxes[2].size, boxes[0] is boxes[1])


def one_of_many_classes_is_changed(flag):
    kinds = [type(f"Kind{at}", (Box,), {})(1) for at in range(8)]
    first = kinds[0]
    picked = kinds[same(0)]
    first.size = 2
    picked.size = 3
    return sized(first.size)


def unknown_code_hands_an_instance_back(flag):
    box = Box(1)
    alias = same(box)
    box.size = 2
    alias.size = 3
    return sized(box.size)


def a_method_is_replaced_on_an_instance(flag):
    box = Box(1)
    if flag:
        box.grow = lambda: Box(9)
    return sized(box.grow().size)


def the_class_of_an_instance_is_replaced(flag):
    box = Box(1)
    box.__class__ = Crate
    return sized(box.scale)


def the_dict_of_an_instance_is_replaced(flag):
    box = Box(1)
    box.__dict__ = {"size": 4}
    return sized(box.size)


def a_function_has_attributes(flag):
    def tick():
        tick.count += 1

    tick.count = 0
    hidden(tick)
    return sized(tick.count)


def a_frozen_instance_holds_a_list(flag):
    @dataclasses.dataclass(frozen=True)
    class Holder:
        items: list

    holder = Holder([])
    hidden(lambda each: each.items.append(1), holder)
    return sized(len(holder.items))


def a_key_holds_an_instance(flag):
    box = Box(1)
    hidden(lambda table: [each.grow() for each in table], {box: 0})
    return sized(box.size)


def an_instance_in_a_set_of_unknown_size(flag):
    box = Box(1)
    boxes = {same(Box(2)), box}
    for each in boxes:
        each.grow()
    return sized(box.size)


def a_default_argument_is_shared_with_unknown_code(flag):
    items = []

    def add(to=items):
        to.append(1)

    hidden(add)
    return sized(len(items))


def a_cached_list_is_shared(flag):
    @functools.cache
    def shared(n):
        return []

    shared(1).append(0)
    return sized(len(shared(1)))


def a_heap(flag):
    items = [3]
    heapq.heappush(items, 1)
    return sized(len(items), items[0])


def a_thread(flag):
    items = []
    thread = threading.Thread(target=push, args=(items, 1))
    items.clear()
    thread.start()
    thread.join()
    return sized(len(items))


def a_list_is_added_to_an_unknown_one(flag):
    row = []
    rows = same([]) + [row]
    row.clear()
    rows[0].append(1)
    return sized(len(row))


def a_dict_is_merged_into_an_unknown_one(flag):
    box = Box(1)
    table = {**same({}), "box": box}
    for each in table.values():
        each.grow()
    return sized(box.size)


def an_unknown_key_may_be_any(flag):
    table = {"a": [], "b": []}
    table[same("a")].append(1)
    del table[same("b")]
    return sized(len(table["a"]), len(table), "b" in table)


def an_unknown_name_may_be_any_method(flag):
    box = Box(1)
    getattr(box, same("grow"))()
    return sized(box.size)


def a_reversed_list_is_changed(flag):
    items, total = [1, 2, 3], 0
    for each in reversed(items):
        items[0] = 7
        total += each
    return sized(total)


def pairs_are_read_as_the_loop_goes(flag):
    items = [1, 1, 1]
    for at, (a, b) in enumerate(itertools.pairwise(items)):
        items[-1] = 5
    return sized(b)


def a_name_is_not_defined(flag):
    size = 3
    try:
        unicode
    except NameError:
        size = 4
    return sized(size)


def locals_are_a_copy(flag):
    size = 1
    locals()["size"] = 2
    return sized(size)


def a_chain_of_comparisons_stops_early(flag):
    items = []
    (1 if flag else 3) < 2 < push(items, 0)
    return sized(len(items))


def an_array_is_reshaped_through_a_list(flag):
    x = np.zeros(6)
    arrays = [x] * (2 if flag else 3)
    arrays[0].shape = (2, 3)
    return sized(len(x))


def an_array_is_reshaped_through_asarray(flag):
    x = np.zeros(6)
    np.asarray(x).shape = (2, 3)
    return sized(len(x))


def elements_change_through_a_view(flag):
    sizes = np.array([2, 3])
    sizes[:1][0] = 5
    other = np.array([2, 3])
    alias = other
    alias += 1
    third = np.array([2, 3])
    third.fill(4)
    return sized(*sizes, *other, *third)


def a_bounded_queue_of_unknown_length(flag):
    window = collections.deque(same([1, 2, 3]), maxlen=2)
    return sized(len(window))


def a_copy_of_either(flag):
    first, second = [1], [2, 3]
    made = copy.deepcopy([first, first if flag else second])
    made[0].append(0)
    return sized(len(made[1]), len(first))


def rounding_of_floats(flag):
    n = len(same([0] * (49 if flag else 3)))
    return sized(n / 49 * 49, n * 0.1 * 10, -(-n // 2), n / -2 + 30)


def a_subclass_of_str_or_int_changes(flag):
    class Sized(int):
        pass

    number = Sized(1)
    number.extra = 1
    hidden(setattr, number, "extra", 2)
    return sized(number.extra)


def a_special_method_has_effects(flag):
    class Noisy(Box):
        def __delattr__(self, name):
            self.size += 2

    box = Noisy(1)
    del box.items
    return sized(box.size)


def a_loop_changes_what_its_zipped_generator_reads(flag):
    box = Box(1)
    for size, _ in zip((box.size for _ in range(2)), range(2)):
        box.grow()
    return sized(size)
