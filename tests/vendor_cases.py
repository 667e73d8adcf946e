"""Runs the vendor's instruction cases: a list of calls on named tensors, and the arrays that they must leave."""

import json
from functools import reduce
from inspect import Parameter, Signature

import numpy as np

import ascend_jax as asc
from ascend_jax.isa.movement.addressing import as_lanes
from ascend_jax.isa.op import Assign, Op
from ascend_jax.lang.recorder import issue


def stage(arch, dst, src, nbytes):
    """A copy between GM and any buffer, which no chip has: it stands in for `CoreState.write` and `read`."""
    written, read = (lanes.at((nbytes // lanes.dtype.sizeof(),)) for lanes in map(as_lanes, (dst, src)))
    return Op("stage", asc.Pipe.MTE2, [Assign(written, read)], alignment={0: 1, 1: 1})


class Case:
    def __init__(self, path):
        self.spec = json.loads(path.read_text())
        self.arrays = dict(np.load(path.with_suffix(".npz")))
        self.arch = self.spec["arch"]
        self.tensors = self.spec["tensors"]
        self.in_gm = [name for name, tensor in self.tensors.items() if tensor["position"] == "GM"]

    def dtype(self, name):
        return asc.DataType(self.tensors[name]["dtype"])

    def _typed(self, key, name):
        """Types that NumPy lacks are stored as their bits, and int4 in a wider integer."""
        array, dtype = self.arrays[key].ravel(), self.dtype(name)
        return array.astype(dtype.numpy) if dtype is asc.int4 else array.view(dtype.numpy)

    def initial(self, name):
        """A tensor's contents. Memory that the case leaves open holds junk."""
        if f"in_{name}" in self.arrays:
            return self._typed(f"in_{name}", name)
        return np.full(self.tensors[name]["size"], 7).astype(self.dtype(name).numpy)

    def local(self, name):
        tensor = self.tensors[name]
        return asc.LocalTensor(self.dtype(name), asc.TPosition[tensor["position"]], tensor["address"], tensor["size"])

    def _value(self, argument, tensors):
        if isinstance(argument, list):
            return [self._value(item, tensors) for item in argument]
        if not isinstance(argument, dict):
            return argument
        if "tensor" in argument:
            return tensors[argument["tensor"]][argument.get("offset", 0) :]
        if "struct" in argument:
            return getattr(asc, argument["struct"])(**self._values(argument["fields"], tensors))
        if "enum" in argument:
            return reduce(getattr, argument["enum"].split("."), asc)
        return asc.DataType(argument["dtype"])

    def _values(self, arguments, tensors):
        return {name: self._value(argument, tensors) for name, argument in arguments.items()}

    def make_calls(self, *addresses):
        tensors = {name: self.local(name) for name in self.tensors if name not in self.in_gm}
        for name, address in zip(self.in_gm, addresses):
            tensors[name] = asc.GlobalTensor()
            tensors[name].set_global_buffer(address)
        for call in self.spec["calls"]:
            arguments = self._value(call["args"], tensors)
            getattr(asc, call["op"])(*arguments, **self._values(call.get("kwargs", {}), tensors))

    def initial_state(self):
        state = asc.CoreState.create(self.arch)
        for name in self.tensors:
            if name not in self.in_gm and f"in_{name}" in self.arrays:
                state = state.write(self.local(name), self.initial(name))
        return state

    def on_machine(self):
        """The compared tensors after `asc.execute`."""
        state, arrays = asc.execute(self.make_calls, self.initial_state(), *map(self.initial, self.in_gm))
        in_gm = dict(zip(self.in_gm, arrays))
        return {name: in_gm[name] if name in in_gm else state.read(self.local(name)) for name in self.spec["compare"]}

    def on_engine(self):
        """The compared tensors after a launch."""
        given = [name for name in self.tensors if f"in_{name}" in self.arrays]
        staged = [name for name in dict.fromkeys([*given, *self.spec["compare"]]) if name not in self.in_gm]
        names = self.in_gm + staged

        def copy(chosen, addresses, order):
            for name, address in zip(names, addresses):
                if name in staged and name in chosen:
                    nbytes = self.initial(name).size * self.dtype(name).bitwidth // 8
                    issue(stage, (self.local(name), address)[::order], nbytes)

        def kernel(*addresses):
            copy(given, addresses, 1)
            self.make_calls(*addresses)
            copy(self.spec["compare"], addresses, -1)

        kernel.__signature__ = Signature([Parameter(f"tensor_{name}", Parameter.POSITIONAL_ONLY) for name in names])
        with asc.target(self.arch):
            return dict(zip(names, asc.jit(kernel, check="off")[1](*(self.initial(name).copy() for name in names))))

    def assert_matches(self, results):
        for name, tolerance in self.spec["compare"].items():
            expected = self._typed(f"out_{name}", name)
            counted = self.arrays.get(f"mask_{name}", np.ones(expected.size)).ravel().astype(bool)
            actual, expected = np.asarray(results[name]).ravel()[: expected.size][counted], expected[counted]
            if tolerance["rtol"] or tolerance["atol"]:
                np.testing.assert_allclose(actual.astype(float), expected.astype(float), **tolerance, err_msg=name)
            else:
                numbers = (actual == actual) | (expected == expected)
                bits = f"u{expected.itemsize}"
                np.testing.assert_array_equal(actual[numbers].view(bits), expected[numbers].view(bits), name)
