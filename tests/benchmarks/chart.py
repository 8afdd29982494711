"""Draws how many times faster Baracuda is than each peer, on every workload."""

PEERS = {"cupy": ("CuPy", "#0072b2", "o"), "torch": ("PyTorch", "#d55e00", "s"), "jax-jit": ("jax.jit", "#009e73", "^")}
COLUMNS = 3
_TICKS = (0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)


def draw(groups, path):
    """``groups`` are rows by title. They fill columns of about one height."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    columns = [[] for _ in range(COLUMNS)]
    for title in sorted(groups, key=lambda title: -len(groups[title])):
        min(columns, key=lambda column: sum(len(groups[each]) + 3 for each in column)).append(title)
    order = list(groups)
    columns = sorted((sorted(each, key=order.index) for each in columns if each), key=lambda each: order.index(each[0]))

    # Text stays text, and the same figures give the same file.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9, "font.family": "sans-serif"}):
        figure = Figure(figsize=(12, 6.8), layout="constrained")
        figure.suptitle("Times faster than each peer. In the shaded part, Baracuda is slower", fontsize=12)
        marks = {}
        for part, titles in zip(figure.subfigures(1, len(columns), squeeze=False)[0], columns, strict=True):
            heights = [len(groups[title]) + 1 for title in titles]
            for (axes,), title in zip(
                part.subplots(len(titles), height_ratios=heights, squeeze=False), titles, strict=True
            ):
                marks |= _panel(axes, title, groups[title])
        figure.legend(marks.values(), marks, loc="outside lower center", ncols=len(marks), frameon=False)
        figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)


def _panel(axes, title, rows):
    def speedups(row):
        return {peer: row.values[peer] / row.values["baracuda"] for peer in PEERS if peer in row.values}

    rows = sorted(rows, key=lambda row: min(speedups(row).values()))
    marks = {}
    for peer, (label, colour, marker) in PEERS.items():
        if points := [(speedups(row)[peer], place) for place, row in enumerate(rows) if peer in row.values]:
            marks[label] = axes.scatter(*zip(*points, strict=True), color=colour, marker=marker, s=22, zorder=3)
    every = [each for row in rows for each in speedups(row).values()]
    low, high = min(0.6, 0.8 * min(every)), max(3, 1.4 * max(every))
    ticks = [tick for tick in _TICKS if low < tick < high]
    ticks = ticks if len(ticks) < 8 else [1, 10, 100]
    axes.set(xscale="log", xlim=(low, high), ylim=(-0.7, len(rows) - 0.3))
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.set_yticks(range(len(rows)), [row.name for row in rows])
    axes.set_title(title.capitalize(), loc="right", fontsize=10)
    axes.axvspan(low, 1, color="#eeeeee")
    axes.grid(color="#dddddd", linewidth=0.5)
    axes.minorticks_off()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return marks
