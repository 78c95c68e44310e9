"""Holding what the analysis says of a file against a real run of it."""

import re
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np

import shapeful as sf
from shapeful.algebra.size import ANY_AXES, Variadic, substitute
from shapeful.analysis.interpreter import Interpreter
from shapeful.project import Project

HERE = Path(__file__).parent
_TARGET = re.compile(r"\s*(?:(\w+) = |(return) )")


@cache
def project():
    return Project([HERE, *(Path(each) for each in sys.path[1:] if each)], root=HERE)


def analyse(path, *, raise_faults=True):
    before, Interpreter.raise_faults = Interpreter.raise_faults, raise_faults
    try:
        return project().analyse(path)
    finally:
        Interpreter.raise_faults = before


def errors(report):
    return [each for each in report.findings if each.code not in ("", "unknown-shape")]


def observe(call, file, lines, watch=lambda frame: None):
    """The lines of the file that the call runs, and the shapes that each assigns or returns."""
    reached, shapes = set(), defaultdict(set)

    def enter(frame, *_):
        watch(frame)
        if frame.f_code.co_filename != str(file) or frame.f_code.co_name[0] == "<":
            return None
        running = None

        def step(frame, event, result):
            nonlocal running
            watch(frame)
            if event == "line" and frame.f_lineno == running:
                return step
            if running and event != "exception" and (found := _TARGET.match(lines[running - 1])):
                value = frame.f_locals.get(found[1]) if found[1] else result
                if isinstance(value, np.ndarray | sf.Tensor):
                    shapes[running].add(tuple(value.shape))
            running = frame.f_lineno if event == "line" else None
            reached.add(running)
            return step

        return step

    tracer = sys.gettrace()
    sys.settrace(enter)
    try:
        call()
    finally:
        sys.settrace(tracer)
    return reached, shapes


def sites(report, file):
    return {each.line: each for each in report.values if each.span.file == str(file)}


def grade(site, shape, sizes):
    """Whether the analysis is exact, vague or wrong about a shape that a line really had."""
    if site is None:
        return "wrong"
    grades = [_fit(each.type.shape, shape, sizes) for each in site.types]
    if "exact" in grades and not site.also_unknown and "vague" not in grades:
        return "exact"
    return "vague" if site.also_unknown or {*grades} - {"wrong"} else "wrong"


def _fit(claim, shape, sizes):
    stars = [at for at, size in enumerate(claim) if isinstance(size, Variadic)]
    if stars and len(shape) >= len(claim) - 1:
        middle = [ANY_AXES] * (len(shape) - len(claim) + 1)
        claim = (*claim[: stars[0]], *middle, *claim[stars[0] + 1 :])
    if len(claim) != len(shape):
        return "wrong"
    stated = [size if size is ANY_AXES else _value(size, sizes) for size in claim]
    if any(isinstance(a, int) and a != b for a, b in zip(stated, shape, strict=True)):
        return "wrong"
    return "exact" if tuple(stated) == shape and not stars else "vague"


def _value(size, sizes):
    """The found size of the int parameter `k` has a name that ends in `{k}`."""
    found = {n: sizes.get(n[n.find("{") :]) for n in getattr(size, "symbols", ()) if "{" in n}
    return substitute(size, sizes | {name: v for name, v in found.items() if v is not None})
