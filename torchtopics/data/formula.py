"""Formulas such as "rating + bs(day, df=8)", on formulaic.

formulaic evaluates a formula's parts as Python, and a formula may come from a config or a saved model. So each part is
checked to hold only columns, constants, arithmetic and `FUNCTIONS` before it gets there.
"""

import ast
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from torchtopics.errors import InputError
from torchtopics.formats.columns import find_column, require_column

FUNCTIONS = ("bs", "cr", "cc", "poly", "log", "log1p", "log2", "log10", "exp", "sqrt", "center", "scale", "C", "I")
MAX_COLUMNS = 4096
_MOST_CHARACTERS, _MOST_CROSSINGS, _MOST_DEGREES = 1000, 10, 100
_MOST_EXPANDED = 4 * MAX_COLUMNS  # terms, before those that repeat are dropped
_NAME = re.compile(r"""`([^`]+)`|"[^"]*"|'[^']*'|(?<![\w.])([^\W\d][\w.]*)(?![\w.]|\s*(?:\(|=(?!=)))""")
_ARITHMETIC = ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.USub, ast.UAdd
_COMPARISONS = ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE
_PLAIN = ast.Expression, ast.Load, ast.Constant, ast.keyword, ast.UnaryOp, *_ARITHMETIC, *_COMPARISONS


def formula_columns(formula: str, available: Sequence[Any]) -> list[str]:
    """The columns that a formula names, as they are spelled among those `available`."""
    return _parse(formula, available)[1]


def grouped_columns(formula: str, available: Sequence[Any]) -> list[str]:
    """The columns that stand alone in C()."""
    terms, columns = _parse(formula, available)
    return [columns[int(number)] for number in re.findall(r"\bC\(_c(\d+)_\)", _parts(terms))]


def check_groups(formula: str, available: Sequence[Any]) -> None:
    """Refuse groups of anything but a column, since a model keeps only its columns' groups."""
    if re.search(r"\bC\((?!_c\d+_\))", _parts(_parse(formula, available)[0])):
        raise InputError(
            f"In the formula {formula!r}, C() takes only a column's name. Make a column of those groups, or write a "
            "comparison as I(x > 3)."
        )


def _parts(terms: Any) -> str:
    return " ".join({factor.expr for term in terms for factor in term.factors})


@dataclass(frozen=True)
class Design:
    """A formula with the knots and groups that it took from a table. It has no constant column.

    Attributes:
        columns: The table's columns that it reads.
        names: The P columns of its matrix.
        terms: The places among them of each term's columns.
    """

    formula: str
    columns: list[str]
    names: list[str]
    terms: dict[str, list[int]]
    _spec: Any
    _groups: dict[str, pd.Index]
    _ranges: dict[str, tuple[float, float]]

    @classmethod
    def learn(cls, formula: str, table: pd.DataFrame, references: bool = True) -> "Design":
        """From numbers and categories with none missing. With `references`, a first category gets no column."""
        terms, columns = _parse(formula, list(table.columns))
        groups = {name: table[name].cat.categories for name in columns if table[name].dtype == "category"}
        ranges = {name: (table[name].min(), table[name].max()) for name in columns if name not in groups}
        _check_size(formula, terms, table[columns])
        spec = _evaluate(formula, terms, table[columns], ensure_full_rank=references).model_spec

        def spelled(text: Any) -> str:
            return re.sub(r"\b_c(\d+)_\b", lambda match: str(columns[int(match[1])]), str(text))

        places = {spelled(term): [i - 1 for i in own] for term, own in spec.term_indices.items() if term.degree}
        if len(spec.column_names) > MAX_COLUMNS + 1:
            raise _too_wide(formula, len(spec.column_names) - 1)
        return cls(formula, columns, list(map(spelled, spec.column_names[1:])), places, spec, groups, ranges)

    def reads(self) -> dict[str, list[str]]:
        """The columns in each of `terms`."""
        numbers = (re.findall(r"\b_c(\d+)_\b", str(term)) for term in self._spec.term_indices if term.degree)
        columns = (list(dict.fromkeys(self.columns[int(number)] for number in own)) for own in numbers)
        return dict(zip(self.terms, columns, strict=True))

    def matrix(self, table: pd.DataFrame) -> scipy.sparse.csr_matrix:
        """(rows, P) for known groups and no missing value. A number outside the learned range is taken at its end."""
        columns = {
            name: pd.Categorical(table[name], self._groups[name])
            if name in self._groups
            else np.clip(table[name].to_numpy(float), *self._ranges[name])
            for name in self.columns
        }
        return scipy.sparse.csr_matrix(_evaluate(self.formula, self._spec, pd.DataFrame(columns)).__wrapped__[:, 1:])


def _parse(formula: str, available: Sequence[Any]) -> tuple[Any, list[str]]:
    """formulaic's terms, with a constant, over the names _c0_, _c1_ and so on; and the columns that those stand for."""
    from formulaic import Formula, SimpleFormula
    from formulaic.parser import DefaultFormulaParser

    if not isinstance(formula, str) or len(formula) > _MOST_CHARACTERS:
        raise InputError(f'A formula is a text of at most {_MOST_CHARACTERS:,} characters, such as "party + bs(year)".')
    columns: list[str] = []

    def renamed(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if name is None or match[2] in ("True", "False"):
            return match[0]
        if not match[1] and find_column(available, name) is None:
            for whole in map(str, available):
                if name in whole.split()[:-1] and whole in formula:
                    raise InputError(f"In a formula, a name with spaces stands in backticks: `{whole}`.")
        if (column := require_column(available, name, f"the formula {formula!r}")) not in columns:
            columns.append(column)
        return f"_c{columns.index(column)}_"

    is_name = find_column(available, formula) is not None
    text = _NAME.sub(renamed, f"`{formula}`" if is_name else formula.strip().removeprefix("~"))
    try:
        is_large = _could_explode(text) or _n_terms(DefaultFormulaParser().get_ast(f"({text}) + 1")) > _MOST_EXPANDED
        terms = None if is_large else Formula(f"({text}) + 1")
    except Exception as error:  # its parser raises many kinds
        cause = re.sub(r"_c(\d+)_", lambda match: columns[int(match[1])], str(error).splitlines()[0])
        raise InputError(f"The formula {formula!r} cannot be read: {cause}") from error
    if is_large:
        raise InputError(f"The formula {formula!r} has too many interactions, or a power over 3. Write out a:b.")
    if not isinstance(terms, SimpleFormula) or not any(term.degree for term in terms):
        raise InputError(f'The formula {formula!r} must be a sum of columns, with no left side, such as "party + age".')
    for factor in {factor for term in terms for factor in term.factors}:
        _check_part(formula, factor.expr)
    return terms, columns


def _could_explode(text: str) -> bool:
    """Whether expanding its products and powers could take very long."""
    return (
        len(re.findall(r"[*^]+|\)\s*[:/]", text)) > _MOST_CROSSINGS
        or len(re.findall(r"(?<!_c\d_)(?<!_c\d\d_)(?:\*\*|\^)", text.replace(" ", ""))) > 1
        or not all(re.match(r"[0-3]\b", power) for power in re.findall(r"(?:\*\*|\^)\s*(\S+)", text))
    )


def _n_terms(node: Any) -> float:
    """At least as many terms as any step makes in expanding a node of formulaic's syntax tree."""
    if not hasattr(node, "operator"):
        return 1.0
    sizes, symbol = list(map(_n_terms, node.args)), node.operator.symbol
    if symbol in ("**", "^"):
        return float(sizes[0] ** max(1, float(str(node.args[1]))))
    return math.prod(sizes) if symbol == ":" else sum(sizes) + math.prod(sizes) * (symbol == "*")


def _check_part(formula: str, part: str) -> None:
    def is_allowed(node: ast.AST) -> bool:
        if isinstance(node, ast.Name):
            return node.id in FUNCTIONS or bool(re.fullmatch(r"_c\d+_", node.id))
        if isinstance(node, ast.Call):
            sizes = [*node.args[1:], *(word.value for word in node.keywords if word.arg in ("df", "degree"))]
            small = all(isinstance(size, ast.Constant) and size.value in range(_MOST_DEGREES + 1) for size in sizes)
            public = all(word.arg and not word.arg.startswith("_") for word in node.keywords)
            return isinstance(node.func, ast.Name) and node.func.id in FUNCTIONS and small and public
        if isinstance(node, ast.BinOp):  # constants alone, or texts, could fill the memory
            inner = list(ast.walk(node))
            return any(isinstance(one, ast.Name) for one in inner) and not any(
                isinstance(one, ast.List) or (isinstance(one, ast.Constant) and isinstance(one.value, str))
                for one in inner
            )
        return isinstance(node, (ast.List, *_PLAIN))

    try:
        allowed = all(map(is_allowed, ast.walk(ast.parse(part, mode="eval"))))
    except SyntaxError:
        allowed = False
    if not allowed:
        raise InputError(
            f"The formula {formula!r} may hold only columns, numbers, arithmetic and the functions "
            f"{', '.join(FUNCTIONS)}, with at most {_MOST_DEGREES} degrees of freedom. A spline is bs(x, df=8), and "
            "a name with spaces stands in backticks."
        )


def _check_size(formula: str, terms: Any, table: pd.DataFrame) -> None:
    """Refuse too many groups, or products of splines, before their columns are made."""
    from formulaic import Formula

    sizes = {f"_c{i}_": values.nunique() for i, (_, values) in enumerate(table.items())}
    sizes = {f"C({name})": size for name, size in sizes.items()} | {
        name: size for (name, size), kind in zip(sizes.items(), table.dtypes, strict=True) if kind == "category"
    }
    for part in {one.expr for term in terms if term.degree > 1 for one in term.factors} - sizes.keys():
        if "(" in part:
            sizes[part] = _evaluate(formula, Formula(f"0 + {{{part}}}"), table, ensure_full_rank=False).shape[1]
    if (size := sum(np.prod([float(sizes.get(one.expr, 1)) for one in term.factors]) for term in terms)) > MAX_COLUMNS:
        raise _too_wide(formula, int(size) - 1)


def _too_wide(formula: str, size: int) -> InputError:
    return InputError(
        f"The formula {formula!r} makes {size:,} columns, over the limit of {MAX_COLUMNS:,}. Merge some groups, or "
        "leave out a column that has a value of its own for nearly every document."
    )


def _evaluate(formula: str, spec: Any, table: pd.DataFrame, **options: Any) -> Any:
    table = table.set_axis([f"_c{i}_" for i in range(table.shape[1])], axis=1).reset_index(drop=True)
    functions = {"log1p": np.log1p, "sqrt": np.sqrt}
    try:
        with np.errstate(all="ignore"):
            matrix = spec.get_model_matrix(table, functions, output="sparse", na_action="ignore", **options)
    except Exception as error:  # whatever a function makes of a column of the wrong kind
        raise InputError(
            f"The formula {formula!r} does not fit its columns: {error.__cause__ or error}. Functions and arithmetic "
            "need columns of numbers or dates."
        ) from error
    if not np.isfinite(matrix.data).all():
        raise InputError(f"The formula {formula!r} is not finite for some documents, as log(0) is. Try log1p.")
    return matrix
