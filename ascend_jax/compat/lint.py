"""Lists what a kernel uses that pyasc would refuse, or would compile to something else."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable
from enum import Enum
from itertools import repeat
from types import FunctionType, ModuleType
from typing import Any

import ascend_jax as asc
from ascend_jax.compat.vocabulary import ADV_NAMES, BUILTINS, NAMES
from ascend_jax.errors import Finding, Location
from ascend_jax.isa.program import Program
from ascend_jax.lang.fingerprint import cell_value
from ascend_jax.lang.options import Options
from ascend_jax.lang.rewrite import assigned_names, definition, descendants

_SYNTAX: dict[Any, str] = {
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), "a comprehension"),
    **dict.fromkeys((ast.FunctionDef, ast.Lambda, ast.ClassDef), "a nested definition"),
    **dict.fromkeys((ast.Import, ast.ImportFrom), "an import"),
    **dict.fromkeys((ast.Dict, ast.Set), "a dict or set display"),
    **{kind: f"`{kind.__name__.lower()}`" for kind in (ast.Break, ast.Continue, ast.Try, ast.Raise, ast.Match)},
    **{kind: f"`{kind.__name__.lower()}`" for kind in (ast.Global, ast.Nonlocal, ast.Yield)},
    ast.Delete: "`del`",
    ast.Starred: "unpacking with `*`",
    ast.NamedExpr: "`:=`",
}
_VOCABULARY = {"ascend_jax": NAMES, "asc": NAMES, "ascend_jax.adv": ADV_NAMES, "asc.language.adv": ADV_NAMES}
_DTYPES = {f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (8, 16, 32, 64)}
_RUN_TIME_CALLS = ("get_", "number", "property", "ceildiv", "cast")


class Known(Enum):
    """When a value is known."""

    EARLY = 0
    UNSURE = 1
    AT_RUN_TIME = 2


def refusals(kernel: asc.Kernel, programs: Iterable[Program] = ()) -> list[Finding]:
    """Reads the kernel and the functions that it calls. Its traced `programs` add their chip and array types."""
    found: list[Finding] = []
    whole = _Function(kernel.function, found, set())
    whole.read(kernel, is_launched=True)
    for option in ("check", "max_instructions"):
        if getattr(kernel.options, option) != getattr(Options, option):
            whole.note(None, f"pyasc has no option {option}")
    for program in programs:
        if program.chip.arch != "a2":
            whole.note(None, f"pyasc does not compile for the {program.chip.name}")
        for array in program.arrays:
            if array.dtype.name not in _DTYPES:
                whole.note(None, f"pyasc has no type {array.dtype}, which argument {array.name} has")
    return list(dict.fromkeys(found))


class _Function:
    """pyasc compiles a jit function from its source. A plain one it just calls, with symbols for run-time values."""

    def __init__(self, function: Any, found: list[Finding], seen: set[Any]) -> None:
        self._function, self._found, self._seen = function, found, seen
        self._closure = dict(zip(function.__code__.co_freevars, map(cell_value, function.__closure__ or ())))
        self._names: dict[str, Known] = {}
        self._locals: set[str] = set()
        self._compiled = self._launched = False

    def note(self, node: Any, message: str) -> None:
        code = self._function.__code__
        location = Location(code.co_filename, node.lineno if node else code.co_firstlineno)
        self._found.append(Finding("unsupported", "error", message, (location,)))

    def _refuse(self, node: ast.AST, what: str) -> None:
        if self._compiled:
            self.note(node, f"pyasc refuses {what}")

    def read(self, kernel: asc.Kernel | None, given: tuple[Known, ...] = (), is_launched: bool = False) -> None:
        self._compiled, self._launched = kernel is not None, is_launched
        found = definition(self._function)
        if found is None:
            return self._refuse(None, "a jit function that is not a `def` in a source file")  # type: ignore[arg-type]
        node, parameters = found[1], found[1].args
        if parameters.vararg or parameters.kwarg:
            self._refuse(node, "`*args` and `**kwargs`")
        names = [arg.arg for arg in (*parameters.posonlyargs, *parameters.args, *parameters.kwonlyargs)]
        self._locals = assigned_names(node) | {*names}
        self._names = dict(zip(names, given))
        if kernel:
            self._names = {
                name: Known.EARLY if kernel.roles[name] == "constant" else Known.AT_RUN_TIME for name in names
            }
        self._block(node.body, nested=False)

    def _value(self, node: ast.AST) -> Any:
        """What a global name, or an attribute of a module, stands for."""
        if isinstance(node, ast.Name) and node.id not in self._locals:
            return (vars(builtins) | self._function.__globals__ | self._closure).get(node.id)
        owner = self._value(node.value) if isinstance(node, ast.Attribute) else None
        return getattr(owner, node.attr, None) if isinstance(owner, ModuleType) else None  # type: ignore[attr-defined]

    def _known(self, node: ast.AST) -> Known:
        if isinstance(node, ast.Name):
            return self._names.get(node.id, Known.UNSURE) if node.id in self._locals else Known.EARLY
        if isinstance(node, ast.Attribute) and node.attr in ("dtype", "sizeof"):
            return Known.EARLY
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot):
            return Known.EARLY
        if isinstance(node, ast.IfExp) and self._compiled:
            return Known.AT_RUN_TIME
        if isinstance(node, ast.Call):
            name, target = ast.unparse(node.func).rpartition(".")[2], self._value(node.func)
            if isinstance(target, asc.Kernel) or (name.startswith(_RUN_TIME_CALLS) and target is not asc.ceildiv):
                return Known.AT_RUN_TIME
            if name != "sizeof" and target is not asc.ceildiv:
                return Known.UNSURE
        parts = (self._known(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
        return max(parts, key=lambda known: known.value, default=Known.EARLY)

    def _block(self, statements: list[ast.stmt], nested: bool) -> None:
        for node in statements:
            if type(node) in _SYNTAX:
                self._refuse(node, _SYNTAX[type(node)])
                continue
            for part in ast.iter_child_nodes(node):
                if not isinstance(part, ast.stmt) and part is not getattr(node, "annotation", None):
                    for expression in (part, *([] if type(part) in _SYNTAX else descendants(part))):
                        self._expression(expression)
            if isinstance(node, ast.For | ast.While | ast.If | ast.With):
                self._control(node, nested)
            else:
                self._simple(node, nested)

    def _simple(self, node: ast.stmt, nested: bool) -> None:
        if isinstance(node, ast.Return) and (nested or (node.value and self._launched)):
            self._refuse(node, "`return` in a run-time branch or loop" if nested else "a kernel that returns a value")
        elif isinstance(node, ast.Assert) and self._known(node.test) == Known.AT_RUN_TIME:
            self._refuse(node, "`assert` on a run-time value")
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Attribute):
            self._refuse(node, "augmented assignment to an attribute")
        elif isinstance(node, ast.Assign) and len(node.targets) > 1:
            self._refuse(node, "chained assignment")
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            self._assign(target, node if isinstance(node, ast.AugAssign) else node.value)

    def _assign(self, target: ast.expr, value: ast.AST) -> None:
        if isinstance(target, ast.Name):
            self._names[target.id] = self._known(value)
        elif isinstance(target, ast.Tuple):
            for part, source in zip(target.elts, value.elts if isinstance(value, ast.Tuple) else repeat(value)):
                self._assign(part, source)

    def _control(self, node: ast.For | ast.While | ast.If | ast.With, nested: bool) -> None:
        if isinstance(node, ast.With):
            if len(node.items) > 1:
                self._refuse(node, "several items in one `with`")
            return self._block(node.body, nested)
        if node.orelse and not isinstance(node, ast.If):
            self._refuse(node, "`else` after a loop")
        if isinstance(node, ast.For):
            at_run_time = self._loop(node)
        else:
            at_run_time = self._known(node.test) == Known.AT_RUN_TIME or (
                isinstance(node, ast.While) and self._compiled
            )
        if at_run_time and not self._compiled:
            self.note(node, "pyasc cannot branch or loop on a run-time value here: decorate this function with asc.jit")
        literals = sorted(name for name in assigned_names(node) if self._names.get(name) == Known.EARLY)
        self._block(node.body + node.orelse, nested or at_run_time)
        for name in literals if at_run_time and self._compiled else ():
            mend = f"start it as {name} = asc.number(..., asc.int32)"
            if self._names[name] == Known.AT_RUN_TIME:
                self._refuse(node, f"giving {name}, a literal, a run-time value in this block: {mend}")
            elif not isinstance(node, ast.If) and _updates(node, name):
                self.note(node, f"pyasc would start {name} from its first value in every pass of this loop: {mend}")
            self._names[name] = Known.AT_RUN_TIME

    def _loop(self, node: ast.For) -> bool:
        call = node.iter if isinstance(node.iter, ast.Call) else None
        function = self._value(call.func) if call else None
        if not self._compiled:
            return bool(call and function is range and Known.AT_RUN_TIME in map(self._known, call.args))
        if not (call and function in (range, asc.range, asc.static_range) and isinstance(node.target, ast.Name)):
            self._refuse(node, "a `for` over anything but range, asc.range or asc.static_range")
            return False
        unrolled = function is asc.static_range
        if unrolled and Known.AT_RUN_TIME in map(self._known, call.args):
            self._refuse(node, "asc.static_range with a run-time bound")
        if not unrolled and len(call.args) == 3 and ast.unparse(call.args[2]).startswith("-"):
            self.note(node, "pyasc has no run-time loop that counts down")
        self._names[node.target.id] = Known.UNSURE if unrolled else Known.AT_RUN_TIME
        return not unrolled

    def _expression(self, node: ast.AST) -> None:
        if type(node) in _SYNTAX:
            self._refuse(node, _SYNTAX[type(node)])
        elif isinstance(node, ast.Name) and node.id not in self._locals:
            self._name(node)
        elif isinstance(node, ast.Attribute) and isinstance(owner := self._value(node.value), ModuleType):
            if node.attr not in _VOCABULARY.get(owner.__name__, [node.attr]):
                self.note(node, f"pyasc has no {ast.unparse(node)}")
        elif isinstance(node, ast.Call):
            self._call(node)
        elif what := self._refused_operator(node):
            self._refuse(node, what)

    def _name(self, node: ast.Name) -> None:
        if node.id in self._closure:
            self._refuse(node, f"{node.id}, a variable of an enclosing function: pass it as a ConstExpr")
        elif node.id not in self._function.__globals__ and node.id not in BUILTINS and hasattr(builtins, node.id):
            self._refuse(node, f"the builtin {node.id}")

    def _refused_operator(self, node: ast.AST) -> str | None:
        if isinstance(node, ast.Compare) and (len(node.ops) > 1 or isinstance(node.ops[0], ast.In | ast.NotIn)):
            return "a chained comparison" if len(node.ops) > 1 else "`in`"
        if isinstance(node, ast.BoolOp) and len(node.values) > 2:
            return "`and` or `or` of more than two values: group them in pairs"
        if isinstance(node, ast.BoolOp) or isinstance(getattr(node, "op", None), ast.Not):
            return "`and`, `or` and `not` on compile-time values" if self._known(node) == Known.EARLY else None
        if isinstance(getattr(node, "op", None), ast.Pow | ast.Invert) and self._known(node) == Known.AT_RUN_TIME:
            return "`**` and `~` on run-time values"
        return None

    def _call(self, node: ast.Call) -> None:
        if any(keyword.arg is None for keyword in node.keywords):
            self._refuse(node, "unpacking with `**`")
        target = self._value(node.func)
        kernel = target if isinstance(target, asc.Kernel) else None
        function, given = kernel.function if kernel else target, tuple(map(self._known, node.args))
        if not isinstance(function, FunctionType) or (function, given) in self._seen:
            return
        self._seen.add((function, given))
        if kernel or not (function.__module__ or "").startswith("ascend_jax."):
            _Function(function, self._found, self._seen).read(kernel, given)


def _updates(loop: ast.AST, name: str) -> bool:
    """Whether the loop works out a name from its own last value."""
    return any(
        name in assigned_names(node) and (isinstance(node, ast.AugAssign) or name in assigned_names(node, ast.Load))
        for node in descendants(loop)
        if isinstance(node, ast.Assign | ast.AugAssign)
    )
