"""One compiled call that runs a chunk of a batch, shared evenly among the devices of a mesh."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ascend_jax.arch.sizes import ceil_div
from ascend_jax.arrays import as_array, is_array
from ascend_jax.layout.moving import seal, unseal

Devices = Mesh | Sequence[Any] | None
_CPU_MEMORY, _ACCELERATOR_MEMORY = 64 << 20, 4 << 30
_WORKING_FACTOR = 4  # a first guess at a call's memory, over that of its arguments and results
_SPLIT, _WHOLE = PartitionSpec("batch"), PartitionSpec()


def at_least(name: str, value: Any, least: int) -> int:
    if not hasattr(value, "__index__") or operator.index(value) < least:
        raise ValueError(f"{name} must be an integer of {least} or more, not {value!r}")
    return operator.index(value)


def on_host(value: Any, name: str) -> np.ndarray:
    """The caller's array, with no copy where it is in host memory already."""
    if isinstance(value, jax.core.Tracer | jax.ShapeDtypeStruct):
        raise TypeError(f"{name} has no data, but a batch runs at once; under a JAX transform use jax.vmap")
    array = np.asarray(as_array(value))
    dtype = array.dtype.newbyteorder("=")
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise TypeError(f"{name} is {dtype}, which JAX would narrow: cast it, or call this under `jax.enable_x64()`")
    return array


def _nbytes(tree: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


class Chunks:
    """`function(*arguments)` for `count` inputs. The leaves that are `ShapeDtypeStruct`s differ from input to input."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        count: int,
        chunk: int | None,
        memory: int | None,
        mesh: Devices,
    ) -> None:
        devices = np.ravel(
            mesh.devices if isinstance(mesh, Mesh) else jax.local_devices()[:1] if mesh is None else mesh
        )
        if not devices.size or not all(isinstance(device, jax.Device) for device in devices):
            raise TypeError(f"mesh must be a jax.sharding.Mesh or a list of devices, not {mesh!r}")
        default = _CPU_MEMORY if devices[0].platform == "cpu" else _ACCELERATOR_MEMORY
        memory = default if memory is None else at_least("memory", memory, 1)
        most = None if chunk is None else ceil_div(at_least("chunk", chunk, 1), devices.size)
        self.count, self._mesh = count, Mesh(devices, ("batch",))

        leaves, structure = jax.tree.flatten(arguments)
        self._items = {at: leaf for at, leaf in enumerate(leaves) if isinstance(leaf, jax.ShapeDtypeStruct)}
        shared = {at: leaf for at, leaf in enumerate(leaves) if is_array(leaf) and at not in self._items}
        self._shared = {at: self._place(leaf, _WHOLE) for at, leaf in shared.items()}

        @jax.jit
        def one(items: dict[int, Any], shared: dict[int, Any]) -> Any:
            given = items | shared
            return function(*jax.tree.unflatten(structure, [given.get(at, leaf) for at, leaf in enumerate(leaves)]))

        self.result = jax.eval_shape(one, self._items, self._shared)  # of one input
        if count:
            guess = memory // max(_WORKING_FACTOR * _nbytes((self._items, self.result)), 1)
            needed = self._compile(one, most or guess)
            if most is None and needed > memory and self.size > devices.size:
                self._compile(one, self.size // devices.size * memory // needed)

    def _compile(self, one: Callable[..., Any], most: int) -> int:
        """For chunks of equal size, with up to `most` inputs a device. Gives the bytes that a device needs for them."""
        mesh = self._mesh
        each = ceil_div(self.count, mesh.size)
        self.size = ceil_div(each, ceil_div(each, max(most, 1))) * mesh.size
        split = NamedSharding(mesh, _SPLIT)
        stacks = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((self.size, *x.shape), x.dtype, sharding=split), self._items
        )
        many: Any = jax.vmap(lambda *given: jax.tree.map(seal, one(*given)), (0, None))  # gathering keeps sealed bits
        if mesh.size > 1:
            many = jax.shard_map(many, mesh=mesh, in_specs=(_SPLIT, _WHOLE), out_specs=_SPLIT, check_vma=False)
        results = NamedSharding(mesh, _WHOLE) if mesh.is_multi_process else split
        self._run = jax.jit(many, out_shardings=results).lower(stacks, self._shared).compile()
        used: Any = self._run.memory_analysis()
        return self.size // mesh.size * _nbytes(self._items) + used.temp_size_in_bytes + used.output_size_in_bytes

    def _place(self, array: np.ndarray, spec: PartitionSpec, rows: int | None = None) -> jax.Array:
        """Each process reads only its devices' part. Rows past the end repeat the last, which is a legal input."""

        def part(index: Any) -> np.ndarray:
            if rows is not None and rows > len(array):
                index = np.minimum(np.arange(rows)[index[0]], len(array) - 1)
            return np.asarray(array[index], array.dtype.newbyteorder("="), order="C")

        shape = array.shape if rows is None else (rows, *array.shape[1:])
        return jax.make_array_from_callback(shape, NamedSharding(self._mesh, spec), part)

    def spans(self, progress: bool) -> Iterator[slice]:
        from tqdm.auto import tqdm

        shown = progress and jax.process_index() == 0
        with tqdm(total=self.count, unit="input", disable=not shown, leave=False, delay=0.5) as bar:
            for start in range(0, self.count, self.size) if self.count else ():
                end = min(start + self.size, self.count)
                yield slice(start, end)
                bar.update(end - start)

    def __call__(self, stacks: Sequence[np.ndarray]) -> Any:
        """The results on the host, for a stack of up to `size` values of each leaf that varies."""
        placed = {at: self._place(stack, _SPLIT, self.size) for at, stack in zip(self._items, stacks)}
        sealed, rows = self._run(placed, self._shared), len(stacks[0])
        return jax.tree.map(lambda x, like: unseal(np.asarray(x)[:rows], like.dtype), sealed, self.result)
