"""What a function's bytecode does with each of its names."""

from __future__ import annotations

import dis
import itertools
from collections import defaultdict
from collections.abc import Sequence
from types import CodeType
from typing import TypeAlias

from arrayx._base.caches import memo

# The attributes that are taken from a name, one from the other. With none, the object is used as a whole.
Chain: TypeAlias = tuple[str, ...]
COUNTED: Chain = ("+=",)  # a constant is added to it, or to an item of it

_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_TABLES = ("dict", "set", "frozenset", "defaultdict", "OrderedDict", "Counter")
_SHUFFLES = ("COPY", "SWAP", "BINARY_SUBSCR", "BINARY_OP", *_CONSTANTS)


def _end_of_count(steps: Sequence[dis.Instruction], start: int) -> int | None:
    """Where `name += constant` or `name[constant] += constant` stores, if it starts here."""
    end = next(k for k in range(start + 1, len(steps)) if steps[k].opname not in _SHUFFLES)
    stores = steps[end].opname == "STORE_SUBSCR" or (
        steps[end].opname.startswith("STORE") and steps[end].argval == steps[start].argval
    )
    return end if stores and any(step.argrepr == "+=" for step in steps[start:end]) else None


def _chain(steps: Sequence[dis.Instruction], start: int) -> Chain:
    following = itertools.takewhile(lambda step: step.opname in (*_ATTRIBUTES, "COPY"), steps[start + 1 :])
    chain = []
    for step in following:
        if step.opname == "COPY" and step.arg != 1:
            break
        chain += [step.argval] * (step.opname != "COPY")
        if step.opname in _ATTRIBUTES[2:]:
            break
    return tuple(chain)


@memo
def uses(code: CodeType) -> tuple[dict[str, list[Chain]], dict[str, list[Chain]]]:
    """The chains of each variable and of each global, here and in the functions that are defined inside."""
    variables: dict[str, set[Chain]] = defaultdict(set)
    names: dict[str, set[Chain]] = defaultdict(set)
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("EXTENDED_ARG", "NOP")]
    cells, counted = {*code.co_cellvars, *code.co_freevars}, None
    for k, step in enumerate(steps):
        is_global = step.opname.endswith(("_GLOBAL", "_NAME"))
        is_variable = step.opname.endswith("DEREF") or "LOAD_FAST" in step.opname
        if k == counted or not (is_global or is_variable):
            continue
        found = names if is_global else variables
        *before, name = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        for other in before:
            found[other].add(())
        if "LOAD" not in step.opname:
            found[name].add(())
        elif (end := _end_of_count(steps, k)) is not None:
            found[name].add(COUNTED)
            counted = end
        elif "FAST" not in step.opname or name not in cells:  # that only hands the cell to an inner function
            found[name].add(_chain(steps, k))
    if "__class__" in code.co_freevars and code.co_argcount:  # `super()` takes the first argument
        variables[code.co_varnames[0]].add(())
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            inner_variables, inner_names = uses(inner)
            for name in inner.co_freevars:
                variables[name].update(inner_variables.get(name, ()))
            for name, chains in inner_names.items():
                names[name].update(chains)
    return {k: sorted(v) for k, v in variables.items()}, {k: sorted(v) for k, v in names.items()}


@memo
def makes_tables(code: CodeType) -> bool:
    """Whether it, or a function inside, makes a set or a dict whose keys may be other than strings."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for k, step in enumerate(steps):
        if step.opname == "BUILD_CONST_KEY_MAP" or isinstance(step.argval, frozenset):
            keys = step.argval if isinstance(step.argval, frozenset) else steps[k - 1].argval
            if not all(isinstance(key, str) for key in keys):
                return True
        elif step.opname == "BUILD_MAP":
            use = next(later for later in steps[k + 1 :] if not later.opname.startswith("LOAD"))
            if use.opname != "DICT_MERGE":  # that one gathers the keywords of a call
                return True
        elif step.opname == "BUILD_SET" or (step.opcode in dis.hasname and step.argval in _TABLES):
            return True
    return any(makes_tables(inner) for inner in code.co_consts if isinstance(inner, CodeType))
