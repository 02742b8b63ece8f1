"""Finds the functions that a source file binds to a tool's name, whatever they are called."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

_PREPARES = re.compile(r"(?i)valid|check|verif|pars|load|decod|arg|approv|confirm|allow|log")
_FILLS_TABLE = frozenset({"dict", "OrderedDict", "update"})


def bindings_in(tree: ast.AST, is_tool: Callable[[str], object]) -> Iterator[tuple[str | int, str]]:
    """Each function's name, or a lambda's line, with the tool's name as the file has it."""
    for node in ast.walk(tree):
        for labels, values in _pairings(node):
            named = _tools_among(labels, is_tool)
            for value in values if named else ():
                yield from ((function, tool) for function in _functions(value) for tool in named)


def dispatchers_in(
    tree: ast.AST, is_tool: Callable[[str], object]
) -> Iterator[tuple[str, str, str]]:
    """Each function that begins by branching on a tool's name, that parameter, and the tool.

    Its start is the start of the branch, in which the tool's work may be written out.
    """
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            for compared in _opening_comparisons(node.body):
                names = [each.id for each in compared if isinstance(each, ast.Name)]
                for tool in _tools_among(compared, is_tool) if names else ():
                    yield node.name, names[0], tool


def _opening_comparisons(body: list[ast.stmt]) -> Iterator[list[ast.AST]]:
    """It stops at the first statement that could turn a call away."""
    for node in body:
        if isinstance(node, ast.Try):
            yield from _opening_comparisons(node.body)
        elif type(node).__name__ == "Match":
            yield from ([vars(node)["subject"], *ast.walk(c.pattern)] for c in vars(node)["cases"])
        elif isinstance(node, ast.If) and (compared := _compared(node.test)):
            yield compared
            yield from _opening_comparisons(node.orelse)
            if any(isinstance(getattr(each, "value", None), str) for each in compared):
                continue
        if not isinstance(node, (ast.Expr, ast.Global, ast.Nonlocal)):
            return


def _compared(test: ast.AST) -> list[ast.AST]:
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
        return [test.left, *test.comparators]
    return []


def _tools_among(labels: Sequence[ast.AST | None], is_tool: Callable[[str], object]) -> list[str]:
    texts = (label.value for label in labels if isinstance(label, ast.Constant))
    return [text for text in texts if isinstance(text, str) and is_tool(text)]


def _pairings(node: ast.AST) -> Iterator[tuple[Sequence[ast.AST | None], Iterable[ast.AST]]]:
    """The places in a node where a name may stand, each with what that name would label."""
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
        # @tool("refund")
        for decorator in node.decorator_list:
            yield _members(decorator), [node]
    elif isinstance(node, ast.Assign):
        # TOOLS["refund"] = pay
        yield [each.slice for each in node.targets if isinstance(each, ast.Subscript)], [node.value]
    elif isinstance(node, ast.If):
        # if name == "refund": return pay(**arguments)
        for compared in filter(None, map(_compared, ast.walk(node.test))):
            yield compared, _called(node.body)
    elif type(node).__name__ == "match_case":
        yield list(ast.walk(vars(node)["pattern"])), _called(vars(node)["body"])
    elif members := _members(node):
        # Tool(name="refund", func=pay), ("refund", pay) or {"name": "refund", "run": pay}
        yield members, [each for each in members if not _members(each)]
        if isinstance(node, ast.Dict):
            # {"refund": pay}
            yield from (([key], [node.values[index]]) for index, key in enumerate(node.keys))
        elif isinstance(node, ast.Call) and _FILLS_TABLE.intersection(_functions(node.func)):
            # dict(refund=pay)
            yield from (([ast.Constant(each.arg)], [each.value]) for each in node.keywords)


def _members(node: ast.AST) -> Sequence[ast.AST]:
    if isinstance(node, ast.Call):
        return [*node.args, *(keyword.value for keyword in node.keywords)]
    if isinstance(node, ast.Dict):
        return node.values
    return node.elts if isinstance(node, ast.Tuple) else ()


def _called(body: list[ast.stmt]) -> Iterator[ast.AST]:
    """Before its last statement, a branch may check a call that it then turns away."""
    for statement in body:
        for call in (each for each in ast.walk(statement) if isinstance(each, ast.Call)):
            if statement is body[-1] or not _PREPARES.search(ast.unparse(call.func)):
                yield call.func


def _functions(node: ast.AST) -> Iterator[str | int]:
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
        yield node.name
    elif isinstance(node, ast.Name):
        yield node.id
    elif isinstance(node, ast.Attribute):
        yield node.attr
    elif isinstance(node, ast.Lambda):
        yield node.lineno
        # The lambda may only pick the arguments out, and fail if they are wrong.
        if isinstance(node.body, ast.Call):
            yield from _functions(node.body.func)
    for member in _members(node):
        yield from _functions(member)
