"""Gathering the values that are not inline into as few kernels as their dependences allow."""

from baracuda._compiler.kernel import Form
from baracuda._compiler.lowering import Conflict, Frame, Lowering, frame_of, squeeze
from baracuda._compiler.site import Kind
from baracuda._compiler.target import Target
from baracuda._compiler.values import Value

# How many of the latest steps a value tries to join, besides the one that it depends on.
_LOOK_BACK = 6
# How many reductions, each needing the last, share a kernel. A loop such as ``x /= x.sum()`` would otherwise become
# one kernel that takes many seconds to compile, and runs slowly. Cut up, it repeats a small one.
_MAX_ROUNDS = 4


class Group:
    """One step of a plan: a generated kernel, or (with no lowering) one entry that runs by itself."""

    def __init__(self, value: Value, lowering: Lowering | None, reason: str, closed: bool) -> None:
        self.first = value
        self.lowering = lowering
        self.reason = reason  # why it is not part of the step before
        self.closed = closed
        self.rounds: dict[Value, int] = {}  # for each of its values, how many of its reductions in turn lead to that

    def rounds_of(self, value: Value, loads: list[Value]) -> int:
        return max([self.rounds.get(each, 0) for each in loads], default=0) + (value.site.kind is Kind.REDUCE)


def group_values(values: list[Value], target: Target) -> list[Group]:
    groups: list[Group] = []
    for value in values:
        if value.inline and not value.required:
            continue
        _place(value, groups, target)
    return groups


def _place(value: Value, groups: list[Group], target: Target) -> None:
    loads = [source for source, _ in value.loads()]
    memories = [source.memory for source in loads if source.memory is not None]
    assert value.memory is not None
    earliest = max([value.memory.last_access, *(memory.last_write for memory in memories)])

    site = value.site
    reason = ""
    chosen = None
    if target.opaque(site):
        groups.append(Group(value, None, value.reason, True))
    elif site.kind in (Kind.SCAN, Kind.SCATTER, Kind.COMPRESS):
        groups.append(Group(value, _alone(value, target), f"a {site.name} has a loop of its own", True))
    else:
        candidates = [earliest] if earliest >= 0 else []
        candidates += range(len(groups) - 1, max(earliest, len(groups) - 1 - _LOOK_BACK), -1)
        for number in candidates:
            try:
                if groups[number].rounds_of(value, loads) > _MAX_ROUNDS:
                    raise Conflict(f"its kernel would have more than {_MAX_ROUNDS} reductions in turn")
                _join(groups[number], value, target)
            except Conflict as conflict:
                reason = reason or str(conflict)
            else:
                chosen = number
                break
        if chosen is None:
            stored = [each for each in loads if each.reason and each.memory and each.memory.last_write == earliest]
            if stored:
                reason = (
                    f"it uses the result of {stored[0].site.name}, which is stored because {stored[0].reason}; {reason}"
                )
            groups.append(Group(value, _alone(value, target), reason, False))
    if chosen is None:
        chosen = len(groups) - 1
    groups[chosen].rounds[value] = groups[chosen].rounds_of(value, loads)
    for memory in memories:
        memory.last_access = max(memory.last_access, chosen)
    value.memory.last_write = max(value.memory.last_write, chosen)
    value.memory.last_access = max(value.memory.last_access, chosen)


def _alone(value: Value, target: Target) -> Lowering:
    frame = frame_of(value, target)
    lowering = Lowering(Frame(frame.outer) if frame.form is Form.MAP else frame, target)
    lowering.add(value)
    return lowering


def _join(group: Group, value: Value, target: Target) -> None:
    """Add ``value`` to a kernel, with other loops if need be, or raise Conflict."""
    lowering = group.lowering
    if lowering is None or group.closed:
        raise Conflict(f"nothing can follow {group.first.site.name} in its kernel")
    current, own = lowering.frame, frame_of(value, target)
    shape = squeeze(value.site.out.shape)
    if current.inner:
        # Work that has nothing to do with a reduction is better off in a plain loop.
        unrelated = own != current and (shape == current.outer or current.order is None)
        lowering.add(value, only_if_connected=unrelated)
        return

    frames = [own] if own.inner and current.shape == own.shape else []
    if own.order is None:
        # What follows a short reduction can run in a loop over the same axes.
        short = (frame_of(each, target) for each in lowering.values if each.site.kind is Kind.REDUCE)
        frames += [frame for frame in short if frame.shape == shape and frame.inner]
        if shape == current.shape or not frames:
            lowering.add(value)
            return
    if not frames:
        raise Conflict("its loop has another shape")
    wider = Lowering(frames[0], target)
    for each in lowering.values:
        wider.add(each)
    wider.add(value, only_if_connected=frames[0].order is None)
    group.lowering = wider
