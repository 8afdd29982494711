"""A profile as a table by source line, in text and in HTML."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from baracuda._engine.profile import Line
from baracuda._inspection import display
from baracuda._inspection.display import byte_count, duration, line_name, shorten, tag, text

if TYPE_CHECKING:
    from baracuda._inspection.profiling import LineCost

_MAX_ROWS = 60
_MAX_SOURCE = 60


class _Group(NamedTuple):
    """The columns for one kind of cost: its count, then others. It is left out if the count is zero on every line."""

    counter: str
    seconds: str
    colour: str
    extra: str = ""
    show_extra: Callable[["LineCost"], str] = str

    def titles(self) -> list[str]:
        return [self.counter, "time", *filter(None, [self.extra])]

    def cells(self, cost: "LineCost") -> list[str]:
        count, seconds = getattr(cost, self.counter), getattr(cost, self.seconds)
        cells = [f"{count:,}" if count else "", duration(seconds) if seconds else ""]
        return [*cells, self.show_extra(cost) if count else ""] if self.extra else cells


def _bandwidth(cost: "LineCost") -> str:
    return f"{byte_count(cost.bandwidth)}/s" if cost.bandwidth else ""


_GROUPS = (
    _Group("launches", "kernel_seconds", display.BLUE, "bandwidth", _bandwidth),
    _Group("compiles", "compile_seconds", display.ORANGE),
    _Group("transfers", "transfer_seconds", display.GREEN, "bytes", lambda cost: byte_count(cost.transferred_bytes)),
    _Group("waits", "wait_seconds", display.ORANGE),
)


def _groups(total: "LineCost") -> list[_Group]:
    return [group for group in _GROUPS if group is _GROUPS[0] or getattr(total, group.counter)]


def _costliest(costs: list["LineCost"]) -> tuple[list["LineCost"], str]:
    """Return the rows to show, still in order, and what to say of the others."""
    if len(costs) <= _MAX_ROWS:
        return costs, ""
    ranked = sorted(costs, key=lambda cost: -sum(getattr(cost, group.seconds) for group in _GROUPS))
    kept = set(ranked[:_MAX_ROWS])
    others = display.counted(len(costs) - _MAX_ROWS, "cheaper line")
    return [cost for cost in costs if cost in kept], f"The total takes in {others}; .lines has them all."


def _fusion(cost: "LineCost", fused_into: dict[Line, Line]) -> str:
    """Say where the work of a line with no launch of its own went."""
    target = None if cost.launches else fused_into.get(cost[:2])
    if target is None:
        return ""
    return f"fused into {f'line {target[1]}' if target[0] == cost.path else line_name(target)}"


def as_text(costs: list["LineCost"], total: "LineCost", fused_into: dict[Line, Line]) -> str:
    """It adds nothing beyond ASCII, which is all that some terminals and logs take."""
    groups = _groups(total)
    shown, omitted = _costliest(costs)
    rows = [["line", *(title for group in groups for title in group.titles()), ""]]
    for cost in (*shown, total):
        cells = [cell.replace("µ", "u") or "-" for group in groups for cell in group.cells(cost)]
        remark = f"  ({fusion})" if (fusion := _fusion(cost, fused_into)) else ""
        rows.append([line_name(cost[:2]), *cells, shorten(cost.source, _MAX_SOURCE).replace("…", "...") + remark])
    first, *widths = (max(len(row[column]) for row in rows) for column in range(len(rows[0]) - 1))
    lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths), row[-1]]).rstrip() for row in rows]
    return "\n".join([*lines, *filter(None, [omitted])])


def as_html(costs: list["LineCost"], total: "LineCost", fused_into: dict[Line, Line], seconds: float) -> str:
    groups = _groups(total)
    shown, omitted = _costliest(costs)
    left, right = f"{display.CELL};text-align:left", f"{display.CELL};text-align:right"
    first = f"{right};border-left:{display.RULE}"
    code = f"{left};{display.MONO};white-space:normal;min-width:16em"  # the one column that gives way
    longest = max((getattr(cost, group.seconds) for cost in shown for group in groups), default=0)

    titles = [tag("th", title, f"{left};font-weight:600") for title in ("line", "source")]
    for group in groups:
        titles.append(tag("th", group.counter, f"{first};font-weight:600"))
        titles += [tag("th", title, f"{right};{display.MUTED}") for title in group.titles()[1:]]
    rows = [tag("tr", "".join(titles), f"{display.ROW};border-bottom:{display.RULE}")]

    for cost in (*shown, total):
        source = "" if cost is total else cost.source
        cells = [
            tag("td", text(line_name(cost[:2])), f"{left};{display.MUTED}", title=cost.path),
            tag("td", text(shorten(source, 2 * _MAX_SOURCE)), code),
        ]
        for group in groups:
            if group is _GROUPS[0] and (fusion := _fusion(cost, fused_into)):
                cells.append(tag("td", text(fusion), f"{first};text-align:center;{display.MUTED}", colspan=3))
                continue
            count, time, *extra = group.cells(cost)
            share = 100 * getattr(cost, group.seconds) / longest if longest and cost is not total else 0
            bar = f"background:linear-gradient(90deg,rgba({group.colour},.35) {share:.0f}%,transparent {share:.0f}%)"
            cells += [tag("td", count, first), tag("td", time, f"{right};{bar}")]
            cells += [tag("td", each, right) for each in extra]
        rule = f";border-top:{display.RULE}" if cost is total else ""
        rows.append(tag("tr", "".join(cells), display.ROW + rule))

    facts = [f"{duration(seconds)} in the block"] if seconds else []
    return display.panel(
        display.heading("Profile", *facts, f"{duration(total.kernel_seconds)} in kernels", total.source),
        tag("table", "".join(rows), display.TABLE),
        display.note(omitted) if omitted else "",
    )
