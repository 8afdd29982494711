"""Which values their readers compute for themselves, and how each update avoids the reads that it would spoil."""

from typing import NamedTuple

from baracuda._compiler.kernel import operation_cost
from baracuda._compiler.segment import overlap, same_view, window_of
from baracuda._compiler.site import Kind
from baracuda._compiler.target import Target
from baracuda._compiler.values import Value

_MAX_ENTRIES = 96  # in one inline expression
_MAX_OPERATIONS = 4096
_MAX_SCANNED_OPERATIONS = 256  # a scan's kernel holds some thirty copies of what feeds it
# A value this many times the size of its inputs is recomputed up to this many times, to keep it out of memory.
_EXPANSION = 8
_MAX_RECOMPUTATIONS = 16
# One that has no inputs, such as a random draw, takes no more operations than this in all.
_MAX_REGENERATED = 1024
_PATCH_COST = 4


class _Cost(NamedTuple):
    operations: int  # for one element
    entries: int


def choose_inline(values: list[Value], target: Target) -> None:
    costs: dict[Value, _Cost] = {}
    inline: list[Value] = []  # those so far that have been, if only for a while
    for value in values:
        if value.previous is not None:
            _place_update(value, inline, target)
        inner = [costs[source] for source in set(value.sources) if source.inline]
        site = value.site
        operations = sum(each.operations for each in inner)
        if site.kind is Kind.MAP:
            operations += operation_cost(site.op, site.result) + bool(site.detail) + _PATCH_COST * bool(value.box)
        elif site.kind is Kind.REDUCE:
            operations = (operations + 1) * (site.work // site.out.size)
        else:
            operations += 16
        costs[value] = _Cost(operations, 1 + sum(each.entries for each in inner))
        value.reason = _why_not_inline(value, costs[value], target)
        value.inline = not value.reason
        if value.inline:
            inline.append(value)


def _why_not_inline(value: Value, cost: _Cost, target: Target) -> str:
    site = value.site
    if target.opaque(site):
        return f"{site.name} runs by itself"
    if value.previous is not None or (value.box and not target.queued):  # a CPU cannot vectorize clamped loads
        return "it is written into an existing array"
    if site.kind not in (Kind.MAP, Kind.GATHER) and not (site.kind is Kind.REDUCE and target.order(site).short):
        return f"the {site.name} must end before its result is used"
    for reader, view in value.uses:
        if target.opaque(reader.site):
            return f"{reader.site.name} reads it from memory"
        if view.layout.dtype != site.out.dtype:
            return "it is viewed as another dtype"
        if window_of(view.offset):
            return "it is read at a place that changes from round to round"
        gathered = reader.site.kind is Kind.GATHER and reader.sources[0] is value
        if gathered and cost.operations > 1 and (reader.site.work >= site.out.size or len(value.uses) > 1):
            return "a gather reads it"
        if reader.site.kind in (Kind.SCAN, Kind.COMPRESS) and cost.operations > _MAX_SCANNED_OPERATIONS:
            return f"the expression is too long for the kernel of a {reader.site.name}"
    # Only a map can be split, and clamped loads are slow. One is still better than another pass.
    clamped = value.box is not None and site.work >= target.split_from and _is_summed(value, target)
    if clamped and sum(2 * view.layout.distinct > site.work for _, view in value.loads()) > 1:
        return "an update of part of an array is quicker in a plain loop"
    if cost.entries > _MAX_ENTRIES or cost.operations > _MAX_OPERATIONS:
        return "the expression is too long for one kernel"
    if not cost.operations:
        return ""
    if value.required:
        return "it is wanted later"
    if value.updater is not None and value.updater.box is None and value.uses:
        return "part of it is overwritten"
    if not value.uses:
        return ""
    repeats = sum(reader.site.work for reader, _ in set(value.uses)) / site.out.size
    if repeats <= 1 and len(set(value.uses)) == 1:
        return ""
    return "" if _cheap_to_repeat(value, cost, repeats, target) else "recomputing it costs more than storing it"


def _is_summed(value: Value, target: Target) -> bool:
    """Whether a long reduction or a scan might compute this value for itself, short of another update."""
    stack, seen = [value], set()
    while stack:
        for reader, _ in stack.pop().uses:
            kind = reader.site.kind
            if kind is Kind.SCAN or (kind is Kind.REDUCE and not target.order(reader.site).short):
                return True
            if kind is Kind.MAP and reader.site.fresh and not reader.box and not reader.required and reader not in seen:
                seen.add(reader)
                stack.append(reader)
    return False


def _cheap_to_repeat(value: Value, cost: _Cost, repeats: float, target: Target) -> bool:
    out = value.site.out
    loads = value.loads()
    if any(source.entry is not None and source.site.kind is Kind.REDUCE for source, _ in loads) and all(
        view.layout.distinct == out.size for _, view in loads
    ):
        return False  # it costs nothing at the end of that reduction's kernel
    traffic = sum(view.layout.distinct * view.layout.dtype.itemsize for _, view in loads) / out.size
    most = _MAX_RECOMPUTATIONS if loads else min(_MAX_RECOMPUTATIONS, max(2, _MAX_REGENERATED / cost.operations))
    if traffic * _EXPANSION <= out.dtype.itemsize and repeats <= most:
        return True
    uses = len(set(value.uses))
    if repeats > 1.5 * uses:
        # It is broadcast, so its inputs come from the cache.
        return len(loads) <= 3 and cost.operations <= (64 if out.size == 1 else 4)
    once = cost.operations * target.bytes_per_operation + traffic
    return repeats * once <= once + out.dtype.itemsize * (1 + repeats)


def _place_update(update: Value, earlier: list[Value], target: Target) -> None:
    """Make ``update`` a patch, or write it in place and store whatever would otherwise see the new elements."""
    previous = update.previous
    assert previous is not None
    if previous.memory is not None:
        update.memory = previous.memory
    # Whether each inline value that loads the overwritten elements loads each at the place where it is written.
    in_step: dict[Value, bool] = {}
    if update.box is not None:
        for value in () if previous.inline else earlier:
            if value.inline and (verdicts := _verdicts(value, update, in_step)):
                in_step[value] = all(verdicts)
        if previous.inline or not all(_verdicts(update, update, in_step, direct=False)):
            update.make_patch()
            return
        update.box = None

    plain = update.site.kind is Kind.MAP and not target.opaque(update.site)
    previous.required = True
    in_step.clear()
    for value in earlier:
        if value.inline and (verdicts := _verdicts(value, update, in_step)):
            outlives = any(each.position > update.position for each in _followers(value))
            in_step[value] = all(verdicts)
            direct = [view for source, view in update.reads() if source is value]
            spoiled = direct and not (plain and in_step[value] and all(same_view(v, value.out) for v in direct))
            if outlives or spoiled:
                value.inline, value.reason = False, "one of its inputs is overwritten"
                del in_step[value]


def _verdicts(value: Value, update: Value, in_step: dict[Value, bool], direct: bool = True) -> list[bool]:
    """For each read of ``value`` that reaches what ``update`` overwrites, whether it keeps in step with the write."""
    verdicts = []
    for source, view in value.reads():
        if source.inline:
            if source in in_step:
                verdicts.append(in_step[source] and same_view(view, source.out))
        elif direct and source.memory is update.memory and overlap(view, update.out):
            verdicts.append(same_view(view, update.out))
    if verdicts and (value.site.kind is not Kind.MAP or value.site.detail):
        return [False] * len(verdicts)
    return verdicts


def _followers(value: Value) -> list[Value]:
    return [reader for reader, _ in value.uses] + ([] if value.updater is None else [value.updater])
