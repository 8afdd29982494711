"""A compiled plan, and its launch on the buffers and scalars of one flush."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from baracuda import _counters
from baracuda._backends.protocol import Backend, Direct
from baracuda._compiler.kernel import Kernel
from baracuda._compiler.planner import Plan, Step
from baracuda._compiler.segment import Entry
from baracuda._compiler.site import Source
from baracuda._engine import profile
from baracuda._engine.buffer import Buffer
from baracuda._engine.interrupts import is_interruption
from baracuda._engine.recipes import Recipes
from baracuda._engine.signature import Signature


class Replay:
    """Holds no memory and no buffer, so that caching it keeps nothing alive."""

    def __init__(self, plan: Plan, backend: Backend) -> None:
        self._plan = plan
        self._backend = backend
        programs = iter(backend.compile([step.work for step in plan.steps if isinstance(step.work, Kernel)]))
        runnables = [
            next(programs) if isinstance(step.work, Kernel) else _direct(step.work, backend) for step in plan.steps
        ]
        self._scratch = max((each.scratch for each in runnables), default=0)
        # Running such a plan again after an interruption does no harm, so it needs no protection from Ctrl-C.
        self.repeatable = plan.pure and not plan.parked
        self._launches = [(each.launches, step.positions[-1]) for each, step in zip(runnables, plan.steps, strict=True)]

        # A launch picks its arguments from one list: the addresses, the scratch address, then the scalars.
        kernels = [step for step in plan.steps if isinstance(step.work, Kernel)]
        self._addresses = list(dict.fromkeys(binding for step in kernels for binding in step.bindings))
        places = {binding: place for place, binding in enumerate(self._addresses)}
        self._steps: list[tuple[Callable[..., None], Callable[[Any], Any] | None, Step]] = []
        for step, runnable in zip(plan.steps, runnables, strict=True):
            if isinstance(runnable, Direct):
                self._steps.append((_bind_direct(runnable, step), None, step))
            else:
                scalars = (len(places) + 1 + number for number in step.scalars)
                picks = [*(places[binding] for binding in step.bindings), len(places), *scalars]
                self._steps.append((runnable.run, itemgetter(*picks), step))

    def prepare(self, signature: Signature) -> tuple[list[Any], list[int]]:
        """Return every slot's block, and where its offsets count from. All that can run out of memory is here."""
        backend, plan = self._backend, self._plan
        stream = backend.activate()
        buffers = signature.buffers
        blocks = [buffers[number].block for number in plan.existing]
        for block in blocks:
            if block.stream is not stream:
                backend.acquire(block)
        blocks += map(backend.allocate, plan.allocations)
        if self._scratch:
            blocks.append(backend.allocate(self._scratch))
        bases = [0] * len(blocks)
        if signature.bases:
            for slot, number in enumerate(plan.existing):
                bases[slot] = max(0, signature.bases.get(buffers[number], 0))
        return blocks, bases

    def launch(
        self, blocks: list[Any], bases: list[int], scalars: list[Any], lines: Sequence[profile.Line | None] | None
    ) -> dict[int, Exception] | None:
        """Launch every step that can be. If any fails, return the error that spoiled each memory, by its number."""
        scratch = blocks[-1].ptr if self._scratch else 0
        arguments = [blocks[slot].ptr + bases[slot] + offset for slot, offset in self._addresses]
        arguments.append(scratch)
        arguments += scalars
        spoiled: dict[int, Exception] | None = None
        for run, picker, step in self._steps:
            if spoiled and (causes := [spoiled[memory] for memory in step.uses if memory in spoiled]):
                spoiled.update(dict.fromkeys(step.writes, causes[0]))
                continue
            try:
                if picker is None:
                    run(blocks, bases, scalars, scratch)
                else:
                    run(picker(arguments))
            except Exception as error:
                if self.repeatable and is_interruption(error):
                    raise
                spoiled = (spoiled or {}) | dict.fromkeys(step.writes, error)
        if _counters.listeners:
            outer = getattr(profile.running, "line", None)
            for launches, position in self._launches:
                profile.running.line = lines[position] if lines else outer
                _counters.report("launches", launches)
            profile.running.line = outer
        return spoiled

    def casualties(self, signature: Signature, spoiled: dict[int, Exception]) -> list[tuple[Buffer, Exception]]:
        """Return the buffers whose memory a failed launch left wrong."""
        contents = self._plan.contents
        return [(signature.buffers[number], spoiled[memory]) for number, memory in contents if memory in spoiled]

    def commit(self, signature: Signature, blocks: list[Any], recipes: Recipes) -> None:
        buffers = signature.buffers
        for number, slot in self._plan.results:
            buffer = buffers[number]
            buffer.block = blocks[slot]
            buffer.note = None
        for parked in self._plan.parked:
            recipes.park([signature.entries[position] for position in parked.positions], parked.expanding, parked.read)


def _direct(entry: Entry, backend: Backend) -> Direct:
    site = entry.site
    if site.direct is None:
        site.direct = backend.direct(site)
    return site.direct


def _bind_direct(direct: Direct, step: Step) -> Callable[..., None]:
    entry = step.work
    assert isinstance(entry, Entry)
    count = sum(each.source is Source.SCALAR for each in entry.site.inputs)
    own = slice(entry.first_scalar, entry.first_scalar + count)
    bindings = step.bindings

    def run(blocks: list[Any], bases: list[int], scalars: list[Any], scratch: int) -> None:
        offsets = [bases[slot] + offset for slot, offset in bindings]
        direct.run([blocks[slot] for slot, _ in bindings], offsets, scalars[own], scratch)

    return run
