"""Finds the functions that a source file binds to a tool's name, whatever they are called."""

from __future__ import annotations

import ast
from collections.abc import Container, Iterator, Sequence


def bindings_in(source: bytes, tools: Container[str]) -> Iterator[tuple[str | int, str]]:
    """Each function's name, or a lambda's line, with the tool that it may be."""
    for node in ast.walk(ast.parse(source)):
        for labels, values in _pairings(node):
            texts = (label.value for label in labels if isinstance(label, ast.Constant))
            named = [text for text in texts if isinstance(text, str) and text in tools]
            for value in values if named else ():
                yield from ((function, tool) for function in _functions(value) for tool in named)


def _pairings(node: ast.AST) -> Iterator[tuple[Sequence[ast.AST | None], Sequence[ast.AST]]]:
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
        tests = [each for each in ast.walk(node.test) if isinstance(each, ast.Compare)]
        for test in (each for each in tests if isinstance(each.ops[0], ast.Eq)):
            yield [test.left, *test.comparators], _last_called(node.body)
    elif type(node).__name__ == "match_case":
        yield list(ast.walk(vars(node)["pattern"])), _last_called(vars(node)["body"])
    elif members := _members(node):
        # Tool(name="refund", func=pay), ("refund", pay) or {"name": "refund", "run": pay}
        yield members, [each for each in members if not _members(each)]
        if isinstance(node, ast.Dict):
            # {"refund": pay}
            yield from (([key], [node.values[index]]) for index, key in enumerate(node.keys))


def _members(node: ast.AST) -> Sequence[ast.AST]:
    if isinstance(node, ast.Call):
        return [*node.args, *(keyword.value for keyword in node.keywords)]
    if isinstance(node, ast.Dict):
        return node.values
    return node.elts if isinstance(node, ast.Tuple) else ()


def _last_called(body: list[ast.stmt]) -> list[ast.AST]:
    """What a branch calls before its last statement is more likely a check than the tool."""
    return [each.func for each in ast.walk(body[-1]) if isinstance(each, ast.Call)]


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
