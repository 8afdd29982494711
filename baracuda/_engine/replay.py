"""A compiled plan, and its launch on the buffers and scalars of one flush."""

from __future__ import annotations  # or each closure would build and keep its own

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from baracuda._backends.protocol import Backend, Direct
from baracuda._compiler.kernel import Kernel
from baracuda._compiler.planner import Plan, Step
from baracuda._compiler.segment import Entry
from baracuda._compiler.site import Site
from baracuda._engine import profile
from baracuda._engine.buffer import Buffer, TapeEntry
from baracuda._engine.recipes import Recipes
from baracuda._engine.signature import Signature
from baracuda._engine.traffic import kernel_traffic, site_traffic
from baracuda._interrupts import is_interruption

# What runs a step, and what picks its arguments if it is a kernel.
_Bound = tuple[Callable[..., None], Callable[[Any], Any] | None, Step]


class Replay:
    """Holds no memory and no buffer, so that caching it keeps nothing alive."""

    def __init__(self, plan: Plan, sites: Sequence[Site], backend: Backend) -> None:
        self.plan = plan
        self._sites = sites
        self._backend = backend
        programs = iter(backend.compile([step.work for step in plan.steps if isinstance(step.work, Kernel)]))
        self.runnables = runnables = [
            next(programs) if isinstance(step.work, Kernel) else _direct(step.work, backend) for step in plan.steps
        ]
        self.scratch = max((each.scratch for each in runnables), default=0)
        self.allocations = (*plan.allocations, self.scratch) if self.scratch else plan.allocations
        # Running such a plan again after an interruption does no harm, so it needs no protection from Ctrl-C.
        self.repeatable = plan.pure and not plan.parked
        self.unrolled: Callable[..., bool] | None = None  # see ``unrolling``
        self.uses = 0  # not counting those by ``unrolled``
        self._labels: list[tuple[str, int]] = []  # each step's name and traffic, once a profile has needed them

        # A launch picks its arguments from one list: the addresses, the scratch address, then the scalars.
        kernels = [step for step in plan.steps if isinstance(step.work, Kernel)]
        self._addresses = list(dict.fromkeys(binding for step in kernels for binding in step.bindings))
        places = {binding: place for place, binding in enumerate(self._addresses)}
        self._steps: list[_Bound] = []
        for step, runnable in zip(plan.steps, runnables, strict=True):
            if isinstance(runnable, Direct):
                self._steps.append((_bind_direct(runnable, step), None, step))
            else:
                scalars = (len(places) + 1 + number for number in step.scalars)
                picks = [*(places[binding] for binding in step.bindings), len(places), *scalars]
                self._steps.append((runnable.run, itemgetter(*picks), step))

    def prepare(self, signature: Signature) -> tuple[list[Any], list[int]]:
        """Return every slot's block, and where its offsets count from. All that can run out of memory is here."""
        backend, plan = self._backend, self.plan
        stream = backend.activate()
        buffers = signature.buffers
        blocks = [buffers[number].block for number in plan.existing]
        for block in blocks:
            if block.stream is not stream:
                backend.acquire(block)
        blocks += map(backend.allocate, self.allocations)
        bases = [0] * len(blocks)
        if signature.bases:
            for slot, number in enumerate(plan.existing):
                bases[slot] = max(0, signature.bases.get(buffers[number], 0))
        if plan.windows:
            end = len(plan.existing) + len(plan.allocations)  # the scratch stays last
            blocks[end:end] = [blocks[slot] for slot, _ in plan.windows]
            bases[end:end] = [bases[slot] + signature.windows[window] for slot, window in plan.windows]
        return blocks, bases

    def launch(
        self,
        blocks: list[Any],
        bases: list[int],
        scalars: list[Any],
        lines: Sequence[profile.Line | None] | None,
        failed: tuple[int, Exception] | None = None,
    ) -> dict[int, Exception] | None:
        """Launch every step that can be. If any fails, return the error that spoiled each memory, by its number.

        Under a profile, ``lines`` are those that recorded the entries. With ``failed``, go on after the step of that
        number, which raised that error.
        """
        scratch = blocks[-1].ptr if self.scratch else 0
        arguments = [blocks[slot].ptr + bases[slot] + offset for slot, offset in self._addresses]
        arguments.append(scratch)
        arguments += scalars
        spoiled: dict[int, Exception] | None = None
        steps = self._steps if lines is None else self._profiled(blocks, lines)
        if failed is not None:
            spoiled = dict.fromkeys(self.plan.steps[failed[0]].writes, failed[1])
            steps = steps[failed[0] + 1 :]
        for run, picker, step in steps:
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
        return spoiled

    def _profiled(self, blocks: list[Any], lines: Sequence[profile.Line | None]) -> list[_Bound]:
        """Return steps that count and time themselves."""
        if not self._labels:
            sizes = [block.nbytes for block in blocks]
            self._labels = [_label(step, self._sites, sizes) for step in self.plan.steps]
        stream = self._backend.activate()
        counts = [each.launches for each in self.runnables]
        return [
            (profile.measured(run, *label, launches, stream, [lines[each] for each in step.positions]), picker, step)
            for (run, picker, step), label, launches in zip(self._steps, self._labels, counts, strict=True)
        ]

    def casualties(self, signature: Signature, spoiled: dict[int, Exception]) -> list[tuple[Buffer, Exception]]:
        """Return the buffers whose memory a failed launch left wrong."""
        contents = self.plan.contents
        return [(signature.buffers[number], spoiled[memory]) for number, memory in contents if memory in spoiled]

    def commit(self, signature: Signature, blocks: list[Any], recipes: Recipes) -> None:
        buffers = signature.buffers
        for number, slot in self.plan.results:
            buffer = buffers[number]
            buffer.block = blocks[slot]
            buffer.note = None
        self.park(signature.entries, recipes)

    def park(self, entries: Sequence[TapeEntry], recipes: Recipes) -> None:
        """Give a recipe to each value that the plan leaves pending."""
        for parked in self.plan.parked:
            recipes.park([entries[position] for position in parked.positions], parked.expanding, parked.read)


def _label(step: Step, sites: Sequence[Site], sizes: list[int]) -> tuple[str, int]:
    if not isinstance(step.work, Kernel):
        return step.work.site.name, site_traffic(step.work.site, step.bindings[1:])
    names = list(dict.fromkeys(sites[position].name for position in step.positions))
    name = ", ".join(names if len(names) <= 6 else [*names[:3], "...", *names[-2:]])
    return name, kernel_traffic(step.work, step.bindings, sizes)


def _direct(entry: Entry, backend: Backend) -> Direct:
    site = entry.site
    if site.direct is None:
        site.direct = backend.direct(site)
    return site.direct


def _bind_direct(direct: Direct, step: Step) -> Callable[..., None]:
    entry = step.work
    assert isinstance(entry, Entry)
    own = slice(entry.scalars.start, entry.scalars.stop)
    bindings = step.bindings

    def run(blocks: list[Any], bases: list[int], scalars: list[Any], scratch: int) -> None:
        offsets = [bases[slot] + offset for slot, offset in bindings]
        direct.run([blocks[slot] for slot, _ in bindings], offsets, scalars[own], scratch)

    return run
