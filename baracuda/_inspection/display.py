"""Units, names and markup that the views share.

Styles are inline, since some viewers drop style sheets. Text takes the page's colour and all else is translucent, so
that one markup serves light and dark themes.
"""

import os
from html import escape

from baracuda._engine.profile import Line
from baracuda._optional import current_shell

SANS = "font-family:system-ui,-apple-system,'Segoe UI',sans-serif"
MONO = "font-family:ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace"
MUTED = "opacity:.68"
RULE = "1px solid rgba(128,128,128,.4)"
BLUE, ORANGE, GREEN = "58,134,220", "230,138,30", "50,160,110"

TABLE = "border-collapse:collapse;border:none;margin:0;table-layout:auto;width:auto;font-size:12px;color:inherit"
ROW = "background:none;border:none"
CELL = "padding:2px 7px;border:none;white-space:nowrap;font-weight:normal"


def duration(seconds: float) -> str:
    return _scaled(seconds * 1e9, ("ns", "µs", "ms", "s"))


def byte_count(nbytes: float) -> str:
    return f"{nbytes:.0f} B" if nbytes < 999.5 else _scaled(nbytes / 1e3, ("kB", "MB", "GB", "TB", "PB", "EB"))


def _scaled(amount: float, units: tuple[str, ...]) -> str:
    """Give three digits, in the first of the units (each a thousand of the last) that they suffice for."""
    step = 0
    while amount >= 999.5 and step < len(units) - 1:
        amount, step = amount / 1e3, step + 1
    return f"{amount:,.{0 if amount >= 99.95 else 1 if amount >= 9.995 else 2}f} {units[step]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def line_name(line: Line) -> str:
    """Return "file.py:12", or "In[3]:2" for a notebook's cell."""
    path, number = line
    name_cell = getattr(getattr(current_shell(), "compile", None), "format_code_name", None)
    cell = name_cell(path) if name_cell else None
    name = cell[1] if cell else os.path.basename(path)
    return f"{name}:{number}" if number else name


def text(words: str) -> str:
    """Return markup that shows these words as they are. Notebooks would take what lies between dollars for TeX."""
    printable = "".join(each if each.isprintable() or each in "\n\t" else "\ufffd" for each in words)
    return escape(printable).replace("$", "&#36;")


def tag(name: str, content: str, style: str, **attributes: object) -> str:
    """``content`` is markup already; the attributes are text."""
    others = "".join(f' {key}="{text(str(value))}"' for key, value in attributes.items())
    return f'<{name} style="{style}"{others}>{content}</{name}>'


def panel(*parts: str) -> str:
    """Return a whole view. Its classes keep MathJax out."""
    style = f"{SANS};font-size:13px;line-height:1.45;overflow-x:auto;max-width:100%"
    return tag("div", "".join(parts), style, **{"class": "tex2jax_ignore mathjax_ignore"})


def heading(title: str, *facts: str) -> str:
    """Both are text."""
    rest = tag("span", text(" · ".join(facts)), f"{MUTED};margin-left:10px")
    return tag("div", tag("span", text(title), "font-weight:600") + rest, "margin:2px 0 6px")


def note(words: str) -> str:
    return tag("div", text(words), f"{MUTED};font-size:12px;margin-top:4px")
