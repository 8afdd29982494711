"""Running a segment: by its cached plan, by a new plan, or on generic kernels."""

import contextlib
import time
from collections.abc import Sequence
from functools import reduce
from operator import iadd, itemgetter
from typing import Any

from baracuda import _counters
from baracuda._backends.protocol import Backend, Direct, StoppedCompiling
from baracuda._compiler import by_size
from baracuda._compiler.planner import plan_segment
from baracuda._compiler.segment import Demand
from baracuda._compiler.site import Site
from baracuda._engine import profile
from baracuda._engine.buffer import Buffer, Failure, Mark, TapeEntry
from baracuda._engine.chain_kernels import ChainKernels
from baracuda._engine.chains import Chain, alone, find_chains
from baracuda._engine.landing import Landing
from baracuda._engine.recipes import Recipe, Recipes
from baracuda._engine.replay import Replay
from baracuda._engine.signature import Signature
from baracuda._engine.tiers import Tiers, Verdict, outline_of
from baracuda._engine.traffic import site_traffic
from baracuda._engine.unrolling import unroll
from baracuda._engine.windows import Windows
from baracuda._interrupts import Hold, is_interruption
from baracuda.errors import CompileError, OutOfMemoryError

_MAX_PLANS = 1024
# Unrolling takes about a tenth as long as planning, so it waits until a plan has been used this often.
_UNROLL_FROM = 3
# Each stored operand adds 0.1 ms to that. A plan with more than this many, such as a long ``stack``, waits longer.
_MANY_OPERANDS = 64
_UNROLL_MANY_FROM = 128
# A loop whose body outruns the tape is cut into several segments with the same ends. Ruling one out takes a thirtieth
# of the time of making a key.
_MAX_LIKELY = 16
_HABIT_FROM = 16
_SITE = _MEMBERS = itemgetter(0)
_UNGUARDED = contextlib.nullcontext()
_BY_PLAN = Direct(lambda *operands: None)  # stands for a site that has no direct way to run


class Runner:
    """Takes entries off the front of the tape as it launches them. The caller holds the device's lock."""

    def __init__(self, backend: Backend, tape: list[TapeEntry], recipes: Recipes) -> None:
        self.lines: dict[int, profile.Line] = {}  # by the id of an entry recorded under a profile
        self.captured = False  # whether launches go into a graph, and so will be repeated
        self.landing = Landing(backend)
        self._backend = backend
        self._tape = tape
        self._recipes = recipes
        self._tiers = Tiers(backend.seconds_per_element)
        # Two generations: a plan that is not used for a whole generation is dropped.
        self._plans: dict[Any, Replay] = {}
        self._older: dict[Any, Replay] = {}
        # Plans that have run once, oldest first. Kept apart, they cannot crowd out those that have proved useful.
        self._untried: dict[Any, Replay] = {}
        # Unrolled plans of the newer generation, latest first, by their first and last sites, length and demand.
        self._likely: dict[Any, tuple[Replay, ...]] = {}
        self._chains = ChainKernels(backend, self._tiers.spend)
        self._sizeless = hasattr(backend, "sizeless")
        self._windows = Windows()
        self._habits: dict[Any, int] = {}

    def forget_plans(self) -> None:
        self._chains.forget()
        self._plans.clear()
        self._older.clear()
        self._untried.clear()
        self._likely.clear()

    def run(self, count: int, wanted: Sequence[Buffer], demand: Demand) -> None:
        """Run the first ``count`` entries."""
        ends = (self._tape[0][0], self._tape[count - 1][0], count, demand)
        if not _counters.listeners and not self.lines:
            candidates = self._likely.get(ends, ())
            for likely in candidates:
                if likely.unrolled(likely, wanted):  # type: ignore[misc]
                    if likely is not candidates[0]:
                        self._likely[ends] = (likely, *[each for each in candidates if each is not likely])
                    return
        sites = list(map(_SITE, self._tape[:count]))
        fusable = not all(map(self._backend.target.opaque, sites))
        if not fusable and (demand is Demand.LEAST or not self._is_habit(ends)):
            self.run_each(count)  # there is nothing to fuse, so a key would be wasted
            return
        verdict = self._tiers.judge(sites) if fusable and demand is not Demand.LEAST else Verdict.OPEN
        if verdict is Verdict.DRIFTING:
            self._run_chains(count, wanted)
            by_size.forget_if_new()
            return
        by_size.keep()
        signature = Signature(self._tape[:count], self._tape, wanted, demand)
        replay = None if signature.irregular else self._plans.get(signature.key) or self._find(signature, fusable)
        if replay is None:
            # The signature would keep every temporary's memory until the end.
            signature.entries.clear()
            signature.buffers.clear()
            signature.bases.clear()
            if verdict is Verdict.FAMILIAR:
                self._run_chains(count, wanted)
            else:
                self.run_each(count)
        else:
            self._replay(replay, signature)
            replay.uses += 1
            if replay.uses >= _UNROLL_FROM and not signature.provisional and signature.key in self._plans:
                self._expect(ends, replay, signature)

    def _is_habit(self, ends: Any) -> bool:
        """Count a segment with nothing to fuse. Tell whether it comes so often that a plan saves time."""
        if len(self._habits) >= _MAX_PLANS:
            self._habits.clear()
        seen = self._habits[ends] = self._habits.get(ends, 0) + 1
        return seen > _HABIT_FROM and not _counters.listeners

    def _expect(self, ends: Any, replay: Replay, signature: Signature) -> None:
        """Have this plan tried first for segments with these ends."""
        if replay.unrolled is None:
            if len(replay.plan.existing) > _MANY_OPERANDS and replay.uses < _UNROLL_MANY_FROM:
                return
            context = {"tape": self._tape, "backend": self._backend, "recipes": self._recipes, "resume": self._resume}
            replay.unrolled = unroll(replay, signature.segment(), context | {"landing": self.landing})
        others = self._likely.get(ends, ())
        if replay not in others:
            self._likely[ends] = (replay, *others[: _MAX_LIKELY - 1])

    def _resume(
        self, replay: Replay, count: int, blocks: list[Any], bases: list[int], step: int, error: Exception
    ) -> None:
        """Finish an unrolled plan of ``count`` entries, one of whose steps raised."""
        if replay.repeatable and is_interruption(error):
            raise error
        signature = Signature(self._tape[:count], self._tape, (), Demand.USUAL)
        spoiled = replay.launch(blocks, bases, signature.scalars, None, (step, error))
        replay.commit(signature, blocks, self._recipes)
        del self._tape[:count]
        if spoiled:
            _spoil(replay, signature, spoiled)

    def _find(self, signature: Signature, fusable: bool) -> Replay | None:
        """As ``_plan``, but a segment that differs from earlier ones only in its offsets shares their plan."""
        key = signature.key
        if key[-1] is not Demand.LEAST and key not in self._untried and key not in self._older:
            planned = self._plans, self._untried, self._older
            if self._windows.loosen(signature, *planned):
                if replay := self._plan(signature, fusable):
                    return replay
                self._windows.loosen(signature, *planned, promoting=False)  # that plan must wait, so use the old one
            if signature.windows and (replay := self._plans.get(signature.key)):
                return replay
        return self._plan(signature, fusable)

    def _plan(self, signature: Signature, fusable: bool = True) -> Replay | None:
        """Return a plan for a segment that is not in the newer generation, if it deserves one."""
        key = signature.key
        sites = key[0]
        if replay := self._older.get(key):
            self._remember(key, replay)
            return replay
        outline = outline_of(sites, len(signature.windows))
        if replay := self._untried.pop(key, None):
            self._tiers.refund(outline, len(sites))
            self._remember(key, replay)
            return replay

        works = [site.work for site in sites]
        at_once = fusable and (self.captured or self._backend.fuses_at_once(max(works)))
        # When memory is short, only a plan can do without the intermediates.
        if key[-1] is not Demand.LEAST and not self._tiers.should_fuse(hash(key), outline, works, at_once):
            return None
        start = time.perf_counter()
        try:
            last = signature.entries[-1]
            profile.running.lines = [self.lines.get(id(last)) or profile.parked_lines.get(last[1])]
            replay = self._compile(signature, specialize=True)
        except OutOfMemoryError:
            raise
        except Exception as error:
            # Running each entry finds the one at fault, and fails only what depends on it.
            if (STRICT and not isinstance(error, StoppedCompiling)) or is_interruption(error):
                raise
            return None
        finally:
            profile.running.lines = ()
            self._tiers.charge(outline, works, time.perf_counter() - start)
        if len(self._untried) >= _MAX_PLANS:
            del self._untried[next(iter(self._untried))]
        self._untried[key] = replay
        return replay

    def _compile(self, signature: Signature, specialize: bool) -> Replay:
        self._backend.activate()
        segment = signature.segment()
        with _counters.timed("plan", "plan"):
            return Replay(plan_segment(segment, self._backend.target, specialize), segment.sites, self._backend)

    def _remember(self, key: Any, replay: Replay) -> None:
        if len(self._plans) >= _MAX_PLANS // 2:
            self._older, self._plans = self._plans, {}
            self._likely.clear()
        self._plans[key] = replay

    def _replay(self, replay: Replay, signature: Signature) -> None:
        entries = signature.entries
        blocks, addresses = replay.prepare(signature)
        with _UNGUARDED if replay.repeatable else Hold():
            lines = list(map(self._take_line, entries)) if _counters.listeners or self.lines else None
            spoiled = replay.launch(blocks, addresses, signature.scalars, lines)
            replay.commit(signature, blocks, self._recipes)
            if lines:
                for entry, line in zip(entries, lines, strict=True):
                    if line and type(entry[1].note) is Recipe:
                        profile.parked_lines[entry[1]] = line
            del self._tape[: len(entries)]
            if spoiled:
                _spoil(replay, signature, spoiled)

    def repeat(self, signature: Signature, times: int) -> int:
        """Launch a segment that leaves its own key unchanged. Return 0 if it has no plan, and is still on the tape."""
        done, entries = 0, signature.entries
        with contextlib.suppress(OutOfMemoryError):  # an ordinary flush knows what to do about that
            if (replay := self._plans.get(signature.key) or self._plan(signature)) is None:
                return 0
            lines = list(map(self._take_line, entries)) if _counters.listeners or self.lines else None
            with Hold() as hold:
                while done < times and not hold.interrupted:
                    blocks, addresses = replay.prepare(signature)
                    spoiled = replay.launch(blocks, addresses, signature.scalars, lines)
                    replay.commit(signature, blocks, self._recipes)
                    if not done:
                        del self._tape[: len(entries)]
                    done += 1
                    if spoiled:
                        _spoil(replay, signature, spoiled)
                        break
        return done

    def _take_line(self, entry: TapeEntry) -> profile.Line | None:
        return self.lines.pop(id(entry), None) or profile.parked_lines.pop(entry[1], None)

    def _run_chains(self, count: int, wanted: Sequence[Buffer]) -> None:
        chains = find_chains(self._tape, count, wanted, None if self._sizeless else self._backend.target.opaque)
        entries: list[TapeEntry] = reduce(iadd, map(_MEMBERS, chains), [])
        if self.lines and len(entries) < count:
            for dropped in set(map(id, self._tape[:count])).difference(map(id, entries)):
                self.lines.pop(dropped, None)
        self._tape[:count] = entries
        chains.reverse()
        self.run_each(len(entries), chains=chains)

    def run_each(self, count: int, desperate: bool = False, chains: list[Chain] | None = None) -> None:
        """Run entries one at a time, or as these chains, from the last to the first.

        If ``desperate``, one that finds no memory fails instead of staying pending.
        """
        tape = self._tape
        stream = self._backend.activate()
        forms, sizeless = self._chains, self._sizeless
        while count:
            with Hold() as hold:
                while count and not hold.interrupted:
                    size = len(chains[-1][0]) if chains else 1
                    entry = tape[size - 1]
                    lines = None
                    if _counters.listeners or self.lines:
                        lines = profile.running.lines = list(map(self._take_line, tape[:size]))
                    try:
                        if sizeless and lines is None:
                            members, terms = chains[-1] if chains else alone(entry)
                            if not (terms and forms[terms].launch(members, stream)):
                                self._run_one(entry, (members, terms) if size > 1 else None, stream, None)
                        else:
                            self._run_one(entry, chains[-1] if chains and size > 1 else None, stream, lines)
                    except Exception as error:
                        if isinstance(error, OutOfMemoryError) and not desperate:
                            raise
                        if hold.interrupted and isinstance(error, CompileError):
                            break  # Ctrl-C at a terminal stops the compiler too, which is no fault of the entry's
                        if isinstance(error, StoppedCompiling):
                            entry[0].direct = chains = None
                            continue
                        if STRICT:
                            entry[1].note = Failure(error)
                            del tape[:size]
                            raise
                        _fail(entry[1], error)
                    finally:
                        if lines:
                            profile.running.lines = ()
                    del tape[:size]
                    count -= size
                    if chains:
                        del chains[-1]

    def _run_one(
        self, entry: TapeEntry, chain: Chain | None, stream: Any, lines: list[profile.Line | None] | None
    ) -> None:
        site, out, inputs, offsets, scalars = entry
        if chain:
            inputs, offsets, layouts, scalars = self._chains[chain[1]].operands(chain[0])
        backend = self._backend
        blocks = []
        for buffer in (out, *inputs):
            if buffer.note is not None:
                if type(buffer.note) is Failure:
                    _fail(out, buffer.note.cause)
                    return
                if buffer.note is Mark.BLANK:
                    buffer.block, buffer.note = backend.allocate(buffer.layout.nbytes), None
            block = buffer.block
            if block is not None and block.stream is not stream:
                backend.acquire(block)
            blocks.append(block)
        if chain:
            direct = self._chains.direct(*chain, layouts)
        else:
            direct = site.direct or self._direct(site)
            if direct is _BY_PLAN:
                self._run_by_plan(entry, lines)
                return
        if blocks[0] is None:
            blocks[0] = backend.allocate(out.layout.nbytes)
        scratch = backend.allocate(direct.scratch) if direct.scratch else None
        run = direct.run
        if lines:
            name = ", ".join(dict.fromkeys(each[0].name for each in chain[0])) if chain else site.name
            places = list(zip(inputs, offsets[1:], strict=True))
            traffic = site_traffic(site, places, layouts if chain else None)
            run = profile.measured(run, name, traffic, direct.launches, stream, lines)
        run(blocks, offsets, scalars, scratch.ptr if scratch else 0)
        out.block = blocks[0]

    def _direct(self, site: Site) -> Direct:
        site.direct = self._backend.direct(site) or _BY_PLAN
        return site.direct

    def _run_by_plan(self, entry: TapeEntry, lines: list[profile.Line | None] | None) -> None:
        """Run one entry on a kernel that is not specialized to its sizes."""
        signature = Signature.of_one(entry)
        key = (signature.key, "alone")
        replay = self._plans.get(key)
        if replay is None:
            replay = self._older.get(key) or self._compile(signature, specialize=False)
            self._remember(key, replay)
        blocks, addresses = replay.prepare(signature)
        if spoiled := replay.launch(blocks, addresses, signature.scalars, lines):
            raise next(iter(spoiled.values()))
        replay.commit(signature, blocks, self._recipes)


# Tests set this, so that a fault in the planner or a kernel is raised where it happens.
STRICT = False


def _spoil(replay: Replay, signature: Signature, spoiled: dict[int, Exception]) -> None:
    for buffer, error in replay.casualties(signature, spoiled):
        _fail(buffer, error)
    if STRICT:
        raise next(iter(spoiled.values()))


def _fail(buffer: Buffer, cause: BaseException) -> None:
    # A traceback would keep its frames alive, and with them every block of the flush.
    linked: list[BaseException | None] = [cause]
    for error in linked:
        if error is not None:
            error.__traceback__ = None
            linked += [each for each in (error.__cause__, error.__context__) if each not in linked]
    buffer.note = Failure(cause)
    _counters.failures += 1
