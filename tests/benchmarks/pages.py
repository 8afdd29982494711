"""Turns the figures that ``report.py`` has saved into the tables of the docs.

A table stands between ``<!-- figures: name -->`` and ``<!-- end -->``, where the name is one of those in ``tables``.
"""

import json
import re
from pathlib import Path
from statistics import geometric_mean, median

from tests.benchmarks import chart
from tests.benchmarks.rows import Row
from tests.benchmarks.workloads import WORKLOADS

ROOT = Path(__file__).parents[2]
FIGURES = ROOT / "docs/performance.json"
PAGES = (ROOT / "README.md", ROOT / "docs/performance.md")
TITLES = {"baracuda": "Baracuda", "cupy": "CuPy", "torch": "PyTorch", "jax-jit": "`jax.jit`", "numpy": "NumPy"}
TITLES |= {name: name for name in ("CUDA C++", "cuBLAS", "torchvision")}
GROUPS = {
    "program": "whole programs on large arrays",
    "application": "longer programs, from simulation to analysis",
    "small": "loops on small arrays",
    "op": "single operations on large arrays",
    "library": "products, transforms and factorizations",
}
# For each group: the least mean speed-up over some peers; and the least for each workload, over the fastest of some.
# A pair of peers stands for the faster of the two.
MEANS = {
    "program": {("torch",): 5, ("cupy",): 11, ("jax-jit",): 2},
    "application": {("cupy",): 5},
    "small": {("torch",): 3},
    "op": {("torch",): 1.4, ("cupy",): 3.5},
    "library": {("torch", "cupy"): 1},
    "cpu": {("numpy",): 5},
}
EACH = {"program": 1, "application": 1, "small": 1.2, "op": 0.85, "library": 0.9, "cpu": 0.9}
OVER_FLOOR = 1.5  # the most that a program may take
_BLOCK = re.compile(r"(<!-- figures: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def save(figures):
    """Write a row to a line, with six significant digits, which keep a narrow miss a miss."""
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.6g}"))
    sections = [
        f'"{name}": {{"machine": {json.dumps(each["machine"])}, "rows": [\n'
        + ",\n".join(json.dumps(row, ensure_ascii=False) for row in each["rows"])
        + "\n]}"
        for name, each in rounded.items()
    ]
    FIGURES.write_text("{\n" + ",\n".join(sections) + "\n}\n", "utf-8")


def load():
    """Return the rows by group and by section, and the sections that each machine ran."""
    figures, machines = json.loads(FIGURES.read_text("utf-8")), {}
    for name, each in figures.items():
        machines.setdefault(each["machine"], []).append(name)
    rows = {name: [Row(*row) for row in each["rows"]] for name, each in figures.items()}
    for group in GROUPS:
        for key, section in ((group, "yardstick"), (f"cpu_{group}", "cpu")):
            rows[key] = [row for row in rows.get(section, ()) if WORKLOADS[row.name].group == group]
    rows["application"], rows["cpu"] = rows.get("applications", []), rows["cpu_program"]
    rows |= {group: [with_limit(row, group) for row in rows[group]] for group in EACH}
    return rows, machines


def with_limit(row, group):
    peers = ["torch"] if group == "small" else list(row.values)[1:]
    limit = min(row.values[peer] for peer in peers) / EACH[group]
    return row._replace(limit=min(limit, OVER_FLOOR * row.floor) if group == "program" and row.floor else limit)


def mean_speedup(rows, peers):
    both = [row.values for row in rows if set(peers) <= set(row.values)]
    return geometric_mean(min(map(each.get, peers)) / each["baracuda"] for each in both) if both else None


def number(value):
    return "" if value is None else f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def times(value):
    return "" if value is None else f"{value:.{1 if value >= 2 else 2}f}x"


def table(head, lines):
    rule = "|---|" + "--:|" * (len(head) - 1)
    cells = [f"| {' | '.join(str(cell).replace('|', chr(92) + '|') for cell in line)} |" for line in (head, *lines)]
    return "\n".join([cells[0], rule, *cells[1:]]) + "\n"


def row_table(title, rows, beside=()):
    """``beside`` are the same workloads' rows on the CPU. A figure that misses its target is bold."""
    columns = list(dict.fromkeys(name for row in rows for name in row.values))
    on_cpu = {row.name: row for row in beside}
    floors, limits = (any(getattr(row, field) for row in rows) for field in ("floor", "limit"))
    units = {row.unit for row in rows}
    head = [f"{title}, {next(iter(units))}" if len(units) == 1 else title, *["Floor"] * floors]
    head += [*(TITLES.get(name, name.capitalize()) for name in columns), *["Target"] * limits]
    lines = []
    for row in rows:
        name = f"`{row.name}`" if re.search(r"[*_\[<]", row.name) and not row.name.isidentifier() else row.name
        cells = [cell(row, column) for column in columns] + [number(row.limit)] * limits
        cells += [cell(on_cpu[row.name], column) for column in ("baracuda", "numpy") if row.name in on_cpu]
        lines.append([name if len(units) == 1 else f"{name}, {row.unit}", *[number(row.floor)] * floors, *cells])
    return table(head + ["Baracuda, CPU", "NumPy"] * bool(beside), lines)


def cell(row, column):
    text = number(row.values.get(column))
    return f"**{text}**" if column == next(iter(row.values)) and not row.met else text


def headline(rows):
    lines = []
    for group, title in GROUPS.items():
        means = [mean_speedup(rows[group], [peer]) for peer in ("torch", "cupy")]
        lines.append(
            [f"{len(rows[group])} {title}", *map(times, [*means, mean_speedup(rows[f"cpu_{group}"], ["numpy"])])]
        )
    return table(["Workloads", "GPU, against PyTorch", "GPU, against CuPy", "CPU, against NumPy"], lines)


def targets(rows):
    lines = []
    for group, means in MEANS.items():
        for peers, least in means.items():
            if (mean := mean_speedup(rows[group], peers)) is not None:
                against = " or ".join(TITLES[peer] for peer in peers) + ", whichever is faster" * (len(peers) > 1)
                shown = f"{mean:.2f}x" if mean >= least else f"**{mean:.2f}x**"
                lines.append(
                    [f"{'program, on the CPU' if group == 'cpu' else group}: against {against}", shown, f"{least}x"]
                )
    return table(["Geometric mean", "Measured", "Target"], lines)


def by_family(rows):
    families = {}
    for row in rows:
        families.setdefault(row.name.partition(":")[0], []).append(row)
    return families


def sweep_summary(rows):
    lines = []
    for family, members in by_family(rows).items():
        shares = sorted(row.floor / row.values["baracuda"] for row in members if row.floor)
        worst = min(row.values["cupy"] / row.values["baracuda"] for row in members)
        reached = [f"{shares[len(shares) // 2]:.0%}", f"{shares[0]:.0%}"] if shares else ["", ""]
        missed = sum(not row.met for row in members)
        lines.append([family, len(members), times(mean_speedup(members, ["cupy"])), times(worst), *reached, missed])
    head = ["Family", "Cases", "Against CuPy", "At worst", "Median share of bandwidth", "Least", "Miss a target"]
    return table(head, lines)


def scaling_summary(rows):
    lines = []
    for family, members in by_family(rows).items():
        ratios = [row.values["baracuda"] / row.values.get("cupy", 1) for row in members]
        title = family + ", against CuPy's" * ("cupy" in members[0].values)
        lines.append([title, len(members), times(median(ratios)), times(max(ratios)), sum(not r.met for r in members)])
    return table(["Growth", "Programs", "Median", "Most", "Miss a target"], lines)


def function_summary(rows):
    functions = {}
    for row in rows:
        functions.setdefault(re.match(r"\w+", row.name)[0], []).append(row)
    lines = []
    for name, members in functions.items():
        worst = min(row.values["cupy"] / row.values["baracuda"] for row in members)
        missed = sum(not row.met for row in members)
        lines.append([f"`{name}`", len(members), times(mean_speedup(members, ["cupy"])), times(worst), missed])
    return table(["Function", "Cases", "Against CuPy", "At worst", "Miss a target"], lines)


def codec_summary(rows):
    cases = {}
    for row in rows:
        case, _, measure = row.name.partition(": ")
        cases.setdefault(case, {})[measure or "compress"] = row.values
    columns = [
        (each, who) for each in ("compress", "decompress", "compressed size") for who in ("baracuda", "one core")
    ]
    lines = [[case, *(number(of.get(each, {}).get(who)) for each, who in columns)] for case, of in cases.items()]
    return table(["Codec", "Compress, ms", "One core", "Decompress, ms", "One core", "Size, MiB", "CPU's"], lines)


def tables(rows, machines):
    made = {"headline": headline(rows), "targets": targets(rows)}
    made |= {
        name: row_table(name.replace("_", " ").capitalize(), each, rows.get(f"cpu_{name}", ()))
        for name, each in rows.items()
        if each
    }
    rows = rows | {"ndimage": rows.get("ndimage", []) + rows.get("interpolation", [])}
    made["compression"] = codec_summary(rows.get("compression", []))
    for name, summary in ("sweep", sweep_summary), ("scaling", scaling_summary), ("ndimage", function_summary):
        made[f"{name}_summary"] = summary(rows.get(name, []))
        missed = [row for row in rows.get(name, []) if not row.met]
        made[f"{name}_misses"] = row_table("Misses", missed) if missed else "No case misses a target.\n"
    made["machines"] = "".join(f"- {machine}: {', '.join(names)}.\n" for machine, names in machines.items())
    return made


def rendered(page):
    made = tables(*load())
    return _BLOCK.sub(
        lambda block: block[1] + made.get(block[2], "Not measured.\n") + block[3], page.read_text("utf-8")
    )


def rewrite():
    for page in PAGES:
        page.write_text(rendered(page), "utf-8")
    rows, _ = load()
    chart.draw({title: rows[group] for group, title in GROUPS.items() if rows[group]}, ROOT / "docs/performance.svg")
