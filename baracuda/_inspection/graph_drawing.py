"""An explanation as a notebook shows it: the graph in SVG, a box for each launch, and the kernels' source."""

import itertools
import textwrap
import unicodedata

from baracuda._array.explain import Explanation, Launch
from baracuda._compiler.segment import Entry
from baracuda._compiler.site import Kind
from baracuda._inspection import display
from baracuda._inspection.display import counted, tag, text
from baracuda._inspection.graph import MAX_LAUNCHES, Node, graph_of
from baracuda._inspection.graph_layout import Place, Row, arrange

# In pixels. A character of a monospaced font is six tenths as wide as it is tall.
_FONT, _SMALL_FONT, _CHARACTER = 12, 10.5, 0.61
_PLAIN_HEIGHT, _DETAILED_HEIGHT = 22, 36
_ROW_GAP, _PADDING, _BOX_GAP, _LINE = 22, 12, 14, 16
_CAPTION_WIDTH, _CAPTION_CHARACTERS = 290, 42
_MAX_SOURCE = 20_000  # characters of one kernel


def as_html(explanation: Explanation) -> str:
    launches = explanation.launches
    if explanation._planned is None or not launches:
        return display.panel(tag("pre", text(repr(explanation)), f"{display.MONO};margin:0"))
    nodes = graph_of(explanation._planned)
    steps = explanation._planned.plan.steps
    operations = len({position for step in steps for position in step.positions})
    title = f"{counted(len(launches), 'launch')} on {explanation.device}"
    parts = [display.heading(title, counted(operations, "operation")), _Drawing(nodes, launches).svg(title)]
    if len(launches) > MAX_LAUNCHES:
        parts.append(
            display.note(f"… and {len(launches) - MAX_LAUNCHES:,} more. Print the explanation to see them all.")
        )
    key = "Shaded values are in memory. The others exist only inside their kernel."
    if any(isinstance(step.work, Entry) and step.work.site.kind is not Kind.CALL for step in steps):
        key += " On the CPU, short loops are calls to NumPy."
    parts.append(display.note(key))
    parts += [_source(number, each.source) for number, each in enumerate(launches[:MAX_LAUNCHES], 1) if each.source]
    return display.panel(*parts)


def _source(number: int, source: str) -> str:
    style = (
        f"{display.MONO};font-size:11px;max-height:360px;overflow:auto;margin:4px 0;padding:8px;border:{display.RULE}"
    )
    summary = tag("summary", f"Source of kernel {number}", "cursor:pointer;display:list-item;font-size:12px")
    return tag("details", summary + tag("pre", text(display.shorten(source, _MAX_SOURCE)), style), "margin-top:2px")


def _width(node: Node) -> float:
    def length(words: str) -> int:
        return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in words)

    return 18 + _CHARACTER * max(_FONT * length(node.label), _SMALL_FONT * length(node.detail))


def _height(place: Place) -> int:
    return _DETAILED_HEIGHT if place.node is not None and place.node.detail else _PLAIN_HEIGHT


def _caption(number: int, launch: Launch) -> list[str]:
    loop = f"{counted(len(launch.operations), 'operation')} over {launch.shape}"
    reason = f"Not fused: {launch.reason.removesuffix('; ')}." if launch.reason else ""
    title = f"{'Kernel' if launch.source else 'Call'} {number + 1}"
    return [title, *(line for part in (loop, reason) for line in textwrap.wrap(part, _CAPTION_CHARACTERS))]


class _Drawing:
    def __init__(self, nodes: list[Node], launches: tuple[Launch, ...]) -> None:
        rows = arrange(nodes, {node: _width(node) for node in nodes})
        self._captions_at = 2 * _PADDING + 8 + max(place.x + place.width / 2 for row in rows for place in row.places)
        self._width = self._captions_at + _CAPTION_WIDTH
        self._shapes: list[str] = []
        self._extents: dict[Place, tuple[float, float, float]] = {}  # its row's top, its middle, its row's bottom
        self._y = 1.0
        for (number, inside), group in itertools.groupby(rows, lambda row: (row.launch, row.inside)):
            if inside:
                self._box(list(group), _caption(number, launches[number]), bool(launches[number].source))
            else:
                self._rows(list(group))
            self._y += _BOX_GAP
        for place in self._extents:
            self._edges(place)
        for place in self._extents:
            if place.node is not None:
                self._node(place, place.node)

    def svg(self, title: str) -> str:
        width, height = f"{self._width + 1:.0f}", f"{self._y - _BOX_GAP + 1:.0f}"
        return tag(
            "svg",
            "".join(self._shapes),
            f"display:block;max-width:100%;min-width:{0.6 * self._width:.0f}px;height:auto",
            **{"xmlns": "http://www.w3.org/2000/svg", "role": "img", "aria-label": title, "fill": "currentColor"},
            **{"width": width, "height": height, "viewBox": f"0 0 {width} {height}"},
        )

    def _rows(self, rows: list[Row]) -> None:
        for row in rows:
            height = max(map(_height, row.places))
            self._extents |= dict.fromkeys(row.places, (self._y, self._y + height / 2, self._y + height))
            self._y += height + _ROW_GAP
        self._y -= _ROW_GAP

    def _box(self, rows: list[Row], caption: list[str], generated: bool) -> None:
        top = self._y
        self._y += _PADDING
        self._rows(rows)
        self._y = max(self._y, top + _PADDING + _LINE * len(caption)) + _PADDING
        colour = display.BLUE if generated else display.ORANGE
        self._rectangle(0.5, top, self._width, self._y - top, 8, f"rgba({colour},.07)", f"rgba({colour},.55)")
        for number, line in enumerate(caption):
            style = "font-size:13px;font-weight:600" if number == 0 else "font-size:12px;opacity:.8"
            self._text(line, self._captions_at, top + _PADDING + 11 + _LINE * number, style)

    def _edges(self, place: Place) -> None:
        top, middle, bottom = self._extents[place]
        x = _PADDING + place.x
        strokes, heads = [], []
        for number, upper in enumerate(sorted(place.above, key=lambda each: each.x)):
            _, centre, floor = self._extents[upper]
            start = floor if upper.node is None else centre + _height(upper) / 2
            # Several edges arrive side by side.
            spread = min(12, place.width / (len(place.above) + 1))
            to, source = x + spread * (number - (len(place.above) - 1) / 2), _PADDING + upper.x
            end = bottom if place.node is None else middle - _height(place) / 2
            ceiling = top if place.node is None else top - 5
            bend = (floor + ceiling) / 2
            curve = f"C{source:.1f} {bend:.1f} {to:.1f} {bend:.1f} {to:.1f} {ceiling:.1f}"
            strokes.append(f"M{source:.1f} {start:.1f}V{floor:.1f}{curve}V{end - (top - ceiling):.1f}")
            if place.node is not None:
                heads.append(f"M{to:.1f} {end:.1f}l-3 -5h6z")
        if strokes:
            self._shapes.append(f'<path d="{"".join(strokes)}" fill="none" stroke="currentColor" opacity=".5"/>')
        if heads:
            self._shapes.append(f'<path d="{"".join(heads)}" opacity=".6"/>')

    def _node(self, place: Place, node: Node) -> None:
        x, height = _PADDING + place.x, _height(place)
        top = self._extents[place][1] - height / 2
        colour = display.GREEN if node.is_input else display.BLUE if node.detail else ""
        fill, stroke = (f"rgba({colour},.25)", f"rgb({colour})") if colour else ("none", "rgba(128,128,128,.8)")
        self._rectangle(x - place.width / 2, top, place.width, height, 5, fill, stroke)
        centred = f"{display.MONO};text-anchor:middle"
        self._text(node.label, x, top + 15, f"{centred};font-size:{_FONT}px")
        if node.detail:
            self._text(node.detail, x, top + 29, f"{centred};font-size:{_SMALL_FONT}px;opacity:.8")

    def _rectangle(self, x: float, y: float, width: float, height: float, radius: int, fill: str, stroke: str) -> None:
        size = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" rx="{radius}"'
        self._shapes.append(f'<rect {size} fill="{fill}" stroke="{stroke}"/>')

    def _text(self, words: str, x: float, y: float, style: str) -> None:
        self._shapes.append(tag("text", text(words), style, x=f"{x:.1f}", y=f"{y:.1f}"))
