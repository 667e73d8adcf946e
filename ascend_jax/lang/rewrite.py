"""Gives a kernel the parts of pyasc's semantics that operators alone cannot.

The function is compiled again from its source, with the same lines, globals and closure. Without source, only `range`,
`min` and `max` change.
"""

from __future__ import annotations
import __future__

import ast
import builtins
import dis
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from ascend_jax.lang import loops
from ascend_jax.lang.constants import ConstExpr
from ascend_jax.lang.fingerprint import cell_value, nested_code

_SUPPORT = "<ascend_jax support>"  # a constant in the new code, swapped for `_Support`, so no name is taken
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod)
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ClassDef, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class _Support:
    builtin, contexts, left, Branch = loops.builtin, loops.contexts, loops.left, loops.Branch
    at_run_time, unwrap = loops.at_run_time, ConstExpr.unwrap


def _call(owner: ast.expr, name: str, *args: ast.expr) -> ast.expr:
    call = ast.Call(ast.Attribute(owner, name, ast.Load()), list(args), [])
    return ast.copy_location(call, args[0]) if args else call


def _support(name: str, *args: ast.expr) -> ast.expr:
    return _call(ast.Constant(_SUPPORT), name, *args)


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _assign(name: str, value: ast.expr, at: ast.stmt) -> ast.stmt:
    return ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), at)


def descendants(node: ast.AST, stop: tuple[type, ...] = _SCOPES) -> Iterator[ast.AST]:
    """The nodes below this one, without looking inside those of the `stop` types."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, stop):
            yield from descendants(child, stop)


def assigned_names(node: ast.AST, context: type = ast.Store) -> set[str]:
    return {name.id for name in descendants(node) if isinstance(name, ast.Name) and isinstance(name.ctx, context)}


def _noted(test: ast.expr, branch: str) -> ast.expr:
    """A condition that shows its operands to a `Branch`."""
    if isinstance(test, ast.Compare):
        test.left, *test.comparators = (_noted(part, branch) for part in (test.left, *test.comparators))
    elif isinstance(test, ast.BoolOp):
        test.values = [_noted(value, branch) for value in test.values]
    elif isinstance(test, ast.UnaryOp):
        test.operand = _noted(test.operand, branch)
    else:
        return _call(_load(branch), "note", test)
    return test


class _Rewriter(ast.NodeTransformer):
    def __init__(self, wrapped_constants: set[str]) -> None:
        self._wrapped_constants = wrapped_constants
        self._bound: set[str] = set()  # names that certainly have a value here
        self._deleted: set[str] = set()

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer = self._bound, self._deleted
        self._bound, self._deleted = {arg.arg for arg in node.args.args}, assigned_names(node, ast.Del)
        self.generic_visit(node)
        self._bound, self._deleted = outer
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        wrapped = node.id in self._wrapped_constants and isinstance(node.ctx, ast.Load)
        return _support("unwrap", node) if wrapped else node

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> Any:
        self.generic_visit(node)
        if not node.value:
            return node
        names = assigned_names(node) - assigned_names(node.value)
        self._bound |= names
        if not (isinstance(node.value, ast.Call) and ast.unparse(node.value.func).endswith("LocalTensorAuto")):
            return [node]
        # Dropping the tensor of a loop's last pass lets this pass have its memory.
        dropped = sorted(names - assigned_names(node, ast.Load))
        return [*(_assign(name, ast.Constant(None), node) for name in dropped), node]

    visit_AnnAssign = visit_Assign

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id in loops.BUILTINS:
            node.func = _support("builtin", node.func, ast.Constant(node.func.id))
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        return _support("at_run_time", node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, _ARITHMETIC):
            node.left = _left(node.left, node.right)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ops[0], _ORDERINGS) and isinstance(node.left, ast.Constant):
            node.left = _left(node.left, node.comparators[0])
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        if isinstance(node.target, ast.Name) and isinstance(node.op, _ARITHMETIC):
            target = ast.copy_location(_load(node.target.id), node)
            return [_assign(target.id, _left(target, node.value), node), node]
        return node

    def _visit_blocks(self, node: ast.AST) -> None:
        """What one block binds may be unbound in the next, and afterwards."""
        before = self._bound
        for field, value in ast.iter_fields(node):
            self._bound = set(before)
            holder = ast.Module(value if isinstance(value, list) else [value], [])
            self.generic_visit(holder)
            setattr(node, field, holder.body if isinstance(value, list) else holder.body[0])
        self._bound = before

    def visit_If(self, node: ast.If | ast.While | ast.For) -> Any:
        carried = sorted(assigned_names(node) & self._bound - self._deleted)
        self._visit_blocks(node)
        if not carried:
            return node
        branch = f"<branch {node.lineno}>"
        if isinstance(node, ast.For):
            node.iter = _call(_load(branch), "note", node.iter)
        else:
            node.test = _noted(node.test, branch)
        settle = [_assign(name, _call(_load(branch), "settle", _load(name)), node) for name in carried]
        return [_assign(branch, _support("Branch"), node), node, *settle]

    visit_While = visit_For = visit_If

    def visit_Try(self, node: ast.AST) -> ast.AST:
        self._visit_blocks(node)
        return node

    visit_ExceptHandler = visit_match_case = visit_ClassDef = visit_Try

    def visit_With(self, node: ast.With) -> ast.AST:
        self._visit_blocks(node)
        own = descendants(node, (*_SCOPES, ast.For, ast.While))
        if len(node.items) > 1 or any(isinstance(child, ast.Break | ast.Continue) for child in own):
            return node
        (item,), name = node.items, f"<context {node.lineno}>"
        contexts, item.context_expr = _support("contexts", item.context_expr), _load(name)
        return ast.copy_location(ast.For(ast.Name(name, ast.Store()), contexts, [node], []), node)


def _left(left: ast.expr, right: ast.expr) -> ast.expr:
    """The left operand, ready for being a float literal with a run-time integer on its right."""
    never = isinstance(right, ast.Constant) or (isinstance(left, ast.Constant) and not isinstance(left.value, float))
    return left if never else _support("left", left)


@lru_cache(maxsize=16)
def _statement_spans(text: str) -> list[tuple[int, int]]:
    """The lines of each top-level statement, from the end of the one before."""
    ends = [statement.end_lineno or 0 for statement in ast.parse(text).body]
    return list(zip([0, *ends], ends))


def definition(function: FunctionType) -> tuple[ast.Module, ast.FunctionDef] | None:
    """The top-level statement that holds a function, and its `def`. None if the source is gone or has changed."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)
    try:
        with warnings.catch_warnings(action="ignore"):
            spans = _statement_spans("".join(lines))
            start, end = next(((a, b) for a, b in spans if a < code.co_firstlineno <= b), (0, 0))
            module = ast.parse("\n" * start + "".join(lines[start:end]))
        same = _compile(module, code)
    except SyntaxError:
        return None
    # pytest compiles assertions its own way.
    if same is None or (_operands(same) != _operands(code) and "@pytest_ar" not in function.__globals__):
        return None
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:  # noqa: SIM102
            if min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)]) == code.co_firstlineno:
                return module, node
    return None


def _operands(code: CodeType) -> list[str]:
    """What a function names and computes, which does not depend on the statements around it."""
    telling = ("LOAD", "STORE", "BINARY", "COMPARE")
    return [
        repr(instruction.argval)
        for part in nested_code(code)
        for instruction in dis.get_instructions(part)
        if instruction.opname.startswith(telling) and not isinstance(instruction.argval, CodeType | frozenset)
    ]


def _compile(module: ast.Module, like: CodeType) -> CodeType | None:
    with warnings.catch_warnings(action="ignore"):
        whole = compile(module, like.co_filename, "exec", like.co_flags & __future__.annotations.compiler_flag, True)
    wanted = like.co_name, like.co_firstlineno, like.co_freevars
    return next((c for c in nested_code(whole) if (c.co_name, c.co_firstlineno, c.co_freevars) == wanted), None)


def _link(constant: Any) -> Any:
    if isinstance(constant, CodeType):
        return constant.replace(co_consts=tuple(map(_link, constant.co_consts)))
    return _Support if isinstance(constant, str) and constant == _SUPPORT else constant


def rewritten(function: Any) -> Any:
    """The function as a kernel runs it."""
    if not isinstance(function, FunctionType):
        return function
    code, namespace, closure = function.__code__, function.__globals__, function.__closure__
    if found := definition(function):
        visible = namespace | dict(zip(code.co_freevars, map(cell_value, closure or ())))
        _Rewriter({name for name, value in visible.items() if type(value) is ConstExpr}).visit(found[1])
        code = _link(_compile(ast.fix_missing_locations(found[0]), code))
        result = FunctionType(code, namespace, function.__name__, function.__defaults__, closure)
    else:
        # A function takes its builtins from its globals when it is made, and keeps them.
        usual = namespace.get("__builtins__", builtins)
        namespace["__builtins__"] = vars(builtins) | loops.BUILTINS
        result = FunctionType(code, namespace, function.__name__, function.__defaults__, closure)
        namespace["__builtins__"] = usual
    result.__kwdefaults__ = function.__kwdefaults__
    return result
