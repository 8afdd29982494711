"""The formulas of ``kernels/composed.h``, as trees."""

import ast
import re
from typing import NamedTuple

from baracuda import config


class Call(NamedTuple):
    row: str
    operands: tuple["Formula", ...]


Formula = Call | str | float  # a string is an operand: "x" or "y"


def parse(text: str) -> dict[str, Formula]:
    """Return the formula of each line, by its name."""
    lines = re.findall(r"^BC_COMPOSED\((\w+), (.+)\)", text, re.MULTILINE)
    return {name: _tree(ast.parse(formula.replace("cast<T>", ""), mode="eval").body) for name, formula in lines}


def _tree(node: ast.expr) -> Formula:
    if isinstance(node, ast.Call):
        return Call(ast.unparse(node.func), tuple(map(_tree, node.args)))
    return node.id if isinstance(node, ast.Name) else ast.literal_eval(node)


def rows_in(formula: Formula) -> list[str]:
    """Return the row of each of its calls."""
    if not isinstance(formula, Call):
        return []
    return [formula.row, *(row for each in formula.operands for row in rows_in(each))]


FORMULAS = parse((config.kernels_dir() / "composed.h").read_text())
