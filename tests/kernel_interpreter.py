"""A back end that evaluates the planner's kernels with NumPy, so that plans can be tested with no compile.

It runs all rounds of a kernel at once, and raises ``Fault`` for whatever a real schedule could not be trusted with:
a stray access, a race between rounds, or a read of memory that nothing wrote.
"""

import bisect
import math
import weakref
from typing import NamedTuple

import numpy as np

from baracuda import _counters
from baracuda._backends.cpu import interpreter
from baracuda._backends.cpu.backend import CpuBackend
from baracuda._backends.cuda.backend import CudaBackend
from baracuda._backends.protocol import Direct, Program
from baracuda._compiler.emitter import Emitter
from baracuda._compiler.generic import generic_kernel
from baracuda._compiler.kernel import Form, Role
from baracuda._compiler.site import Kind
from baracuda._engine.engine import Engine
from baracuda._engine.tiers import Verdict
from baracuda.dtypes import from_argument, kind
from baracuda.errors import OutOfMemoryError
from tests.emulator import Emulator

_GARBAGE = 0x5B
_ALIGNMENT = 64
# With the CPU's target, work smaller than this runs by itself through NumPy.
_KERNELS_FROM = 24
_SPLIT_FROM = 250


class Fault(AssertionError):
    """A plan asks for something that is undefined on a real device."""


def _require(condition, message):
    if not condition:
        raise Fault(message)


class _Block:
    stream = None

    def __init__(self, nbytes):
        storage = np.full(nbytes + 2 * _ALIGNMENT, _GARBAGE, np.uint8)
        skip = -storage.ctypes.data % _ALIGNMENT
        self.array = storage[skip : skip + nbytes]
        self.ptr = storage.ctypes.data + skip
        self.nbytes = nbytes
        self.written = np.zeros(nbytes, bool)

    def __del__(self):
        if _counters is not None and _counters.listeners:
            _counters.report("memory", -getattr(self, "nbytes", 0))


class InterpretingBackend:
    """Plans as for CUDA, or with ``like_cpu`` as for the CPU. Its memory is the host's, and may be exported."""

    seconds_per_element = CudaBackend.seconds_per_element

    def __init__(self, like_cpu=False, total_memory=1 << 30):
        self.total_memory = total_memory
        self.ordered_scatter = like_cpu
        self.allows_unwritten = False  # for programs that leave part of an ``empty`` array unfilled
        self.compiled = 0
        if like_cpu:
            target = CpuBackend("never").target
            self.target = target._replace(opaque=lambda site: site.kind is Kind.CALL or site.work < _KERNELS_FROM)
        else:
            self.target = CudaBackend(Emulator()).target
        self.target = self.target._replace(split_from=_SPLIT_FROM)
        self._blocks = weakref.WeakValueDictionary()

    def activate(self):
        """There are no streams, and work is done when its launch returns."""

    synchronize = release_memory = activate

    def bytes_in_use(self):
        return sum(block.nbytes for block in list(self._blocks.values()))

    def allocate(self, nbytes):
        if nbytes + self.bytes_in_use() > self.total_memory:
            raise OutOfMemoryError(f"cannot allocate {nbytes:,} bytes, of {self.total_memory:,} in all")
        block = _Block(nbytes)
        self._blocks[block.ptr] = block
        _counters.report("memory", nbytes)
        return block

    def owners(self, addresses):
        """Return the block that holds each address."""
        starts = sorted(self._blocks)
        blocks = [self._blocks.get(starts[bisect.bisect(starts, address) - 1]) for address in addresses]
        for block, address in zip(blocks, addresses, strict=True):
            _require(block is not None and 0 <= address - block.ptr < block.nbytes, "an address is in no block")
        return blocks

    def upload(self, block, host):
        block.array[: host.nbytes] = host.reshape(-1).view(np.uint8)
        block.written[: host.nbytes] = True

    def download(self, host, block, offset):
        address = block.ptr + offset
        (owner,) = self.owners([address])
        span = slice(address - owner.ptr, address - owner.ptr + host.nbytes)
        self.check_written(owner.written[span])
        host.reshape(-1).view(np.uint8)[:] = owner.array[span]

    def check_written(self, flags):
        _require(self.allows_unwritten or flags.all(), "memory is read that nothing wrote")

    def fuses_at_once(self, work):
        return True

    def multiplies(self, dtype, m, n, k):
        return kind(dtype) in "fc" and dtype.itemsize > 2 and m > 1 and n > 1

    def takes_matrix(self, layout):
        return 1 in layout.strides[-2:] and min(layout.strides[-2:]) > 0

    def source(self, kernel):
        return "\n".join(f"{node.role.name} {node.arguments}" for node in kernel.structure.nodes)

    def compile(self, kernels):
        self.compiled += len(kernels)
        return [Program(lambda values, kernel=kernel: self.launch(kernel, values)) for kernel in kernels]

    def launch(self, kernel, values):
        with np.errstate(all="ignore"):
            for structure in kernel.structure.phases() or [kernel.structure]:
                _Launch(self, kernel._replace(structure=structure), values).run()

    def direct(self, site, formula=None):
        if not self.target.opaque(site):
            kernel = generic_kernel(site, self.target, formula)
            return None if kernel is None else self.compile([kernel])[0].as_direct()
        compute = interpreter.interpret(site).run

        def run(blocks, offsets, scalars, scratch):
            addresses = [block.ptr + offset for block, offset in zip(blocks, offsets, strict=True)]
            out, *inputs = map(_written_flags, self.owners(addresses), addresses, (site.out, *site.layouts))
            for flags in inputs[site.kind is Kind.GATHER :]:  # a gather reads only some of its source
                self.check_written(flags)
            compute(blocks, offsets, scalars, scratch)
            out[...] = True

        return Direct(run)


def _written_flags(block, address, layout):
    size = layout.dtype.itemsize
    strides = (*(stride * size for stride in layout.strides), 1)
    return np.ndarray((*layout.shape, size), bool, block.written, address - block.ptr, strides)


class _Access(NamedTuple):
    block: _Block
    starts: np.ndarray  # in bytes, with an axis for each variable
    variables: tuple[int, ...]
    dtype: np.dtype

    def elements(self):
        """Return the block as an array with an element at every byte."""
        return np.ndarray(self.block.nbytes - self.dtype.itemsize + 1, self.dtype, self.block.array, 0, (1,))

    def flags(self):
        size = self.dtype.itemsize
        return np.ndarray((self.block.nbytes - size + 1, size), bool, self.block.written, 0, (1, 1))


class _Launch:
    """A node's result has one axis for each variable that it depends on, in the order of their numbers."""

    def __init__(self, backend, kernel, values):
        self.backend, self.kernel, self.structure = backend, kernel, kernel.structure
        count = len(self.structure.bindings)
        self.addresses, self.scalars = values[:count], values[count + 1 :]
        self.blocks = backend.owners(self.addresses)
        self.results = []
        self.loads = []
        for address, alignment in zip(self.addresses, kernel.alignments, strict=False):
            _require(address % 16 == alignment, "a binding is not aligned as its kernel says")

    def run(self):
        structure = self.structure
        used = set(structure.reachable([*Emitter.roots(structure.stores), *structure.outer, *structure.inner]))
        for number, node in enumerate(structure.nodes):
            if number not in used:
                self.results.append(None)
                continue
            self.results.append(np.asarray(self.evaluate(node, tuple(sorted(node.variables)))))
            _require(node.dtype is None or self.results[number].dtype == node.dtype, "a node has the wrong dtype")
        if structure.form is Form.REDUCE:
            self.check_revisits()
        _require(structure.form is not Form.MAP or self.kernel.extent(*structure.inner) <= 32, "a long plain loop")
        stores = sorted(structure.stores, key=lambda store: not store.inner)
        resolved = [self.resolve(store) for store in stores]
        self.check_races(stores, resolved)
        for store, (access, values, _) in zip(stores, resolved, strict=True):
            if store.combine is None:
                access.elements()[access.starts] = values
                access.flags()[access.starts] = True
            else:
                self.backend.check_written(access.flags()[access.starts])
                places, slots = np.unique(access.starts, return_inverse=True)
                totals = access.elements()[places]
                store.combine.twin.at(totals, slots, values)
                access.elements()[places] = totals

    def shape(self, variables):
        return tuple(self.kernel.extent(each) for each in variables)

    def spread(self, array, own, variables):
        """Return an array over ``own`` as one over all of ``variables``, in that order."""
        if own == variables:
            return array
        _require(set(own) <= set(variables), "a value is used outside a loop that it depends on")
        array = array.transpose([own.index(each) for each in variables if each in own])
        array = array[tuple(slice(None) if each in own else None for each in variables)]
        return np.broadcast_to(array, self.shape(variables))

    def over(self, number, variables):
        return self.spread(self.results[number], tuple(sorted(self.structure.nodes[number].variables)), variables)

    def evaluate(self, node, variables):
        role, dtype, arguments, detail, _ = node
        value = self.kernel.value
        if role is Role.VARIABLE:
            return np.arange(value(detail))
        if role in (Role.FOLD, Role.REDUCE):
            bound = arguments[1:] if role is Role.FOLD else self.structure.inner
            rows = np.ascontiguousarray(self.over(arguments[0], variables + bound))
            rows = rows.reshape(-1, self.kernel.extent(*bound))
            _require(role is Role.FOLD or rows.shape[1] == self.kernel.order.length, "the order is another loop's")
            totals = detail.twin.reduce(rows, 1, dtype) if isinstance(detail.twin, np.ufunc) else detail.twin(rows, 1)
            return totals.reshape(self.shape(variables))
        if role is Role.SCAN:
            axes = tuple(each for each in variables if each not in self.structure.inner) + self.structure.inner
            rows = self.over(arguments[0], axes).reshape(-1, self.kernel.extent(*self.structure.inner))
            return self.spread(detail.twin.accumulate(rows, 1, dtype).reshape(self.shape(axes)), axes, variables)
        operands = [self.over(each, variables) for each in arguments]
        if dtype is None:
            return self.index(role, operands, detail)
        if role is Role.ZERO:
            return np.zeros((), dtype)
        if role in (Role.SCALAR, Role.FIXED):
            return from_argument((self.scalars if role is Role.SCALAR else self.kernel.fixed)[detail], dtype)
        if role is Role.LOAD:
            access = self.access(detail, operands[0], variables)
            self.backend.check_written(access.flags()[access.starts])
            self.loads.append(access)
            return access.elements()[access.starts]
        if role is Role.APPLY:
            # NumPy's last bits depend on strides.
            out = np.empty(math.prod(self.shape(variables)), dtype)
            detail.twin(*(np.array(each, order="C").reshape(-1) for each in operands), out=out)
            return out.reshape(self.shape(variables))
        return interpreter._cast(operands[0], dtype)

    def index(self, role, operands, detail):
        value = self.kernel.value
        if role is Role.SUM:
            parts = (each * value(scale) for each, scale in zip(operands, detail[1:], strict=True))
            total = np.asarray(sum(parts, np.int64(value(detail[0]))))
            _require(np.abs(total).max() < max(self.kernel.reach, 1), "an index is beyond its kernel's reach")
            return total
        (whole,), modulus = operands, value(detail)
        if role is Role.LOOKUP:
            _require(-modulus <= whole.min() and whole.max() < modulus, "a looked-up index is out of range")
            return whole % modulus
        if role is Role.CLAMP:
            return np.clip(whole, 0, modulus - 1)
        _require(whole.min() >= 0, "a negative index is divided")
        _require(role is not Role.WRAP or whole.max() < 2 * modulus, "an index wraps twice")
        return whole // modulus if role is Role.QUOTIENT else whole % modulus

    def access(self, binding, indices, variables):
        block, dtype = self.blocks[binding], self.structure.bindings[binding]
        starts = np.asarray(indices * dtype.itemsize + (self.addresses[binding] - block.ptr))
        inside = not starts.size or (starts.min() >= 0 and starts.max() + dtype.itemsize <= block.nbytes)
        _require(inside, "an index is outside its block")
        return _Access(block, starts, variables, dtype)

    def resolve(self, store):
        """Return, flat, where a store writes, what it writes, and the rounds in which it does."""
        structure = self.structure
        loops = structure.outer + (structure.inner if store.inner else ())
        indices, values = (self.over(each, loops).reshape(-1) for each in (store.index, store.value))
        _require(values.dtype == structure.bindings[store.binding], "a store has the wrong dtype")
        rounds = np.arange(indices.size)
        if store.condition is not None:
            rounds = rounds[self.over(store.condition, loops).reshape(-1)]
        indices, values = indices[rounds], values[rounds]
        if structure.form is Form.COMPRESS:
            indices = np.arange(rounds.size)
        if self.kernel.span and indices.size:
            _require(indices.min() >= 0 and indices.max() < self.kernel.span, "a scatter leaves its span")
        return self.access(store.binding, indices, loops), values, rounds

    def check_revisits(self):
        structure = self.structure
        reductions = [number for number, node in enumerate(structure.nodes) if node.role is Role.REDUCE]
        inside = [structure.nodes[each].arguments[0] for each in reductions]
        inside += [each for store in structure.stores if store.inner for each in (store.value, store.index)]
        revisited = set(reductions) & set(structure.reachable(inside))
        _require(self.kernel.order.revisits or not revisited, "a shared reduction's result is used within its loop")

    def check_races(self, stores, resolved):
        form = self.structure.form
        for store, (access, values, rounds) in zip(stores, resolved, strict=True):
            loads = [each for each in self.loads if each.block is access.block]
            others = [each for each in resolved if each[0].block is access.block and each[0] is not access]
            if form is Form.SCATTER and store.combine is None and not self.backend.ordered_scatter:
                _, first, slots = np.unique(access.starts, return_index=True, return_inverse=True)
                _require(values.tobytes() == values[first][slots].tobytes(), "two rounds scatter to one element")
            size = access.dtype.itemsize
            grain = min([size, *(each.dtype.itemsize for each in loads), *(each[0].dtype.itemsize for each in others)])
            storer = np.full(access.block.nbytes // grain + 1, -1)
            storer[_grains(access.starts, size, grain)] = rounds[:, None]
            if form is not Form.SCATTER:
                _require((storer[access.starts // grain] == rounds).all(), "two rounds store one element")
            for other, _, other_rounds in others:
                found = storer[_grains(other.starts, other.dtype.itemsize, grain)]
                same = other.variables == access.variables and found == other_rounds[:, None]
                _require(((found < 0) | same).all(), "two rounds store one element")
            # Only here does a round belong to one thread, which loads before it stores.
            private = form is Form.MAP or (store.inner and form in (Form.REDUCE, Form.SCAN))
            for load in loads:
                loops = access.variables + tuple(each for each in load.variables if each not in access.variables)
                starts = self.spread(load.starts, load.variables, loops)
                starts = starts.reshape(self.kernel.extent(*access.variables), -1)
                found = storer[_grains(starts, load.dtype.itemsize, grain)]
                same = private and found == np.arange(len(starts))[:, None, None]
                _require(((found < 0) | same).all(), "one round loads an element that another stores")


def _grains(starts, size, grain):
    return starts[..., None] // grain + np.arange(size // grain)


class _FixedTier:
    def __init__(self, fuse):
        self.should_fuse = lambda *facts: fuse
        self.charge = self.refund = self.spend = lambda *facts: None
        self.judge = lambda *facts: Verdict.OPEN


def interpreting_engine(name, backend, fusion=True):
    """Return an engine that plans every segment, or without ``fusion`` runs each entry on a generic kernel."""
    engine = Engine(name, backend, fusion)
    engine.runner._tiers = _FixedTier(fusion)
    return engine
