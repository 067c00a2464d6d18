#!/usr/bin/env python3
"""Turns the lines of `tombola-bench --json` into Markdown tables or an SVG chart."""

import argparse
import json
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from html import escape
from pathlib import Path

CASES = ("greedy", "temperature", "top_k", "top_p", "min_p", "penalties", "dry", "mixed")
STANDARD_VOCABULARY = 128_256
FIELD_VOCABULARY = 151_936


@dataclass(frozen=True)
class Cell:
    suite: str
    case: str
    logits: str
    vocab: int
    dtype: str
    batch: int
    ours_us: float | None
    peer: str
    peer_us: float | None
    floor_us: float | None
    unit: str = "us"
    note: str = ""
    error: str = ""
    caller_us: float | None = None
    peer_caller_us: float | None = None

    @property
    def speed_up(self) -> float | None:
        return self.peer_us / self.ours_us if self.peer_us and self.ours_us else None

    @property
    def has_standard_rows(self) -> bool:
        return self.vocab == STANDARD_VOCABULARY and self.logits in ("confident", "unsure")


def read_cells(paths: Iterable[Path]) -> list[Cell]:
    """Of two lines for one cell the later counts, so a partial rerun can follow a full run."""
    names = {field.name for field in fields(Cell)}
    cells = {}
    for path in paths:
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if not line.strip():
                continue
            try:
                cell = Cell(**{k: v for k, v in json.loads(line).items() if k in names})
            except (AttributeError, TypeError, ValueError) as error:
                sys.exit(f"{path}:{number}: not a line of tombola-bench --json: {error}")
            cells[cell.suite, cell.case, cell.logits, cell.vocab, cell.dtype, cell.batch] = cell
    return list(cells.values())


def figure(value: float | None, suffix: str = "") -> str:
    if value is None:
        return ""
    return f"{value:,.{2 if value < 1 else 1 if value < 100 else 0}f}{suffix}"


def unit(cell: Cell) -> str:
    return "" if cell.unit == "us" else f" {cell.unit}"


def failure(cell: Cell) -> str:
    return f"**failed**: {cell.error}" if cell.error else ""


COLUMNS: dict[str, Callable[[Cell], str]] = {
    "Case": lambda cell: f"`{cell.case}`",
    "Logits": lambda cell: cell.logits,
    "V": lambda cell: f"{cell.vocab:,}",
    "Type": lambda cell: cell.dtype,
    "Batch": lambda cell: str(cell.batch),
    "Tombola, µs": lambda cell: figure(cell.ours_us, unit(cell)),
    "Peer, µs": lambda cell: figure(cell.peer_us, unit(cell)),
    "Speed-up": lambda cell: figure(cell.speed_up, "x"),
    "Floor, µs": lambda cell: figure(cell.floor_us),
    "Failure": failure,
    "Peer": lambda cell: cell.peer if cell.peer_us else "",
    "Note": lambda cell: cell.note,
}
SETTINGS = ("Logits", "V", "Type", "Batch", "Peer")
FIGURES = ("V", "Batch", "Tombola, µs", "Peer, µs", "Speed-up", "Floor, µs")


def table(title: str, cells: list[Cell]) -> str:
    """A setting that all rows share is said once, above the table."""
    columns = {name: [text(cell) for cell in cells] for name, text in COLUMNS.items()}
    columns = {name: texts for name, texts in columns.items() if any(texts)}
    shared = [name for name in SETTINGS if len(set(columns.get(name, ()))) == 1]
    facts = [f"{name}: {columns.pop(name)[0]}." for name in shared]
    rows = [
        list(columns),
        ["--:" if name in FIGURES else "---" for name in columns],
        *zip(*columns.values(), strict=True),
    ]
    return markdown(title, " ".join(facts), rows)


def markdown(title: str, facts: str, rows: Iterable[Iterable[str]]) -> str:
    lines = ["| " + " | ".join(text.replace("|", r"\|") for text in row) + " |" for row in rows]
    return "\n".join([f"### {title}", "", facts, "", *lines, ""])


def brief(cell: Cell) -> str:
    if cell.error:
        return failure(cell)
    text = figure(cell.ours_us)
    if cell.peer_us:
        text += f" / {figure(cell.peer_us)} = {figure(cell.speed_up, 'x')}"
    return text


def grid(
    title: str, cells: list[Cell], row_of: Callable[[Cell], str], column_of: Callable[[Cell], str]
) -> str:
    """For the kernel suites, which have too many cells for a line each."""
    texts = {(row_of(cell), column_of(cell)): brief(cell) for cell in cells}
    columns = list(dict.fromkeys(column for _, column in texts))
    rows = [
        [row, *(texts.get((row, column), "") for column in columns)]
        for row in dict.fromkeys(row for row, _ in texts)
    ]
    facts = "Tombola / peer in µs = speed-up."
    return markdown(title, facts, [["", *columns], ["---", *("--:" for _ in columns)], *rows])


def rows_name(cell: Cell) -> str:
    return cell.logits + ("" if cell.vocab == STANDARD_VOCABULARY else f", V = {cell.vocab:,}")


def kernel_grids(suite: str, cells: list[Cell]) -> list[str]:
    def setting(cell: Cell) -> str:
        return f"batch {cell.batch}" if suite == "gpu" else cell.dtype

    def case_and_rows(cell: Cell) -> str:
        return f"`{cell.case}`, {rows_name(cell)}"

    groups: dict[str, list[Cell]] = {}
    for cell in cells:
        if cell.has_standard_rows and cell.case in CASES:
            groups.setdefault(f"`{suite}`, {cell.dtype}" if suite == "gpu" else "`cpu`", []).append(
                cell
            )
        elif cell.dtype == "f32":
            kind = "cases" if cell.has_standard_rows else "rows"
            groups.setdefault(f"`{suite}`, other {kind}, f32", []).append(cell)
    return [
        grid(title, group, case_and_rows, setting)
        if "other rows" not in title
        else grid(
            title,
            group,
            lambda cell: rows_name(cell) + (f", {setting(cell)}" if suite == "gpu" else ""),
            lambda cell: f"`{cell.case}`",
        )
        for title, group in groups.items()
    ]


def field_grids(cells: list[Cell]) -> list[str]:
    def case(cell: Cell) -> str:
        usual = cell.vocab == FIELD_VOCABULARY or cell.logits == "real"
        return f"`{cell.case}`" + ("" if usual else f", V = {cell.vocab:,}")

    def rows(cell: Cell) -> str:
        kind = cell.logits if cell.dtype == "bf16" else cell.dtype
        return f"{kind}, batch {cell.batch}"

    usual = [cell for cell in cells if cell.dtype == "bf16" and cell.logits != "real"]
    device = [cell for cell in usual if cell.batch in (1, 256)]
    caller = [
        replace(cell, ours_us=cell.caller_us, peer_us=cell.peer_caller_us)
        for cell in usual
        if cell.logits == "confident" and cell.vocab == FIELD_VOCABULARY
    ]
    groups = {
        "the device's time": device,
        "the device's time, other rows": [cell for cell in cells if cell not in device],
        "the calling thread's time": caller,
    }
    return [grid(f"`field`, {name}", group, case, rows) for name, group in groups.items() if group]


def tables(cells: list[Cell]) -> str:
    parts = []
    for suite in dict.fromkeys(cell.suite for cell in cells):
        group = [cell for cell in cells if cell.suite == suite]
        if suite in ("cpu", "gpu"):
            parts += kernel_grids(suite, group)
        else:
            parts += field_grids(group) if suite == "field" else [table(f"`{suite}`", group)]
    return "\n".join(parts)


@dataclass(frozen=True)
class Panel:
    suite: str
    title: str
    cases: tuple[str, ...]
    colours: tuple[str, ...]


PANELS = (
    Panel("cpu", "CPU, one thread", CASES[:7], ("#1f883d",)),
    # FlashInfer has no argmax, so a speed-up for greedy would flatter us.
    Panel("gpu", "GPU", CASES[1:5], ("#9ecbff", "#58a0f0", "#1f6fd0", "#0a3d80")),
)
PANEL_WIDTH, HEIGHT, MARGIN = 440, 400, 24
LABEL_WIDTH, BAR_WIDTH, BARS_TOP, BARS_HEIGHT = 92, 250, 76, 270
INK, GREY = "#1f2328", "#59636e"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return (
        f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'
    )


def draw_panel(panel: Panel, cells: list[Cell]) -> list[str]:
    gains: dict[tuple[str, int], float] = {}
    peer = ""
    for cell in cells:
        wanted = cell.suite == panel.suite and cell.case in panel.cases and cell.dtype == "f32"
        if wanted and cell.has_standard_rows and cell.speed_up:
            key = (cell.case, cell.batch)
            gains[key] = min(cell.speed_up, gains.get(key, cell.speed_up))
            peer = re.split("[:,]", cell.peer)[0]  # The route follows the name.
    if not gains:
        return []
    cases = [case for case in panel.cases if any(key[0] == case for key in gains)]
    batches = sorted({batch for _, batch in gains})
    colours = {batch: panel.colours[i % len(panel.colours)] for i, batch in enumerate(batches)}
    scale = BAR_WIDTH / max(1, *gains.values())
    pitch = BARS_HEIGHT / len(cases)
    thickness = min(22, 0.84 * pitch / len(batches))

    shapes = [
        text(0, 34, panel.title, 'font-size="17" font-weight="bold"'),
        text(0, 54, f"Speed-up over {peer}", f'fill="{GREY}"'),
    ]
    for place, case in enumerate(cases):
        middle = BARS_TOP + (place + 0.5) * pitch
        shapes.append(text(LABEL_WIDTH - 8, middle + 4, case, 'text-anchor="end"'))
        for rank, batch in enumerate(batches):
            if gain := gains.get((case, batch)):
                top = middle + (rank - len(batches) / 2) * thickness
                shapes.append(box(LABEL_WIDTH, top, gain * scale, thickness - 1, colours[batch]))
                label_x = LABEL_WIDTH + max(gain, 1) * scale + 5
                label = figure(gain, "\N{MULTIPLICATION SIGN}")
                shapes.append(text(label_x, top + thickness / 2 + 3.5, label, 'font-size="12"'))
    bottom = BARS_TOP + BARS_HEIGHT
    small = f'font-size="12" fill="{GREY}"'
    shapes.append(box(LABEL_WIDTH + scale, BARS_TOP, 1, BARS_HEIGHT + 2, INK))
    shapes.append(text(LABEL_WIDTH + scale, bottom + 15, "peer", f'{small} text-anchor="middle"'))
    if len(batches) > 1:
        left = PANEL_WIDTH - 2 * MARGIN - 46 * len(batches)
        shapes.append(text(left - 8, 34, "batch", f'{small} text-anchor="end"'))
        for rank, batch in enumerate(batches):
            shapes.append(box(left + 46 * rank, 24, 11, 11, colours[batch]))
            shapes.append(text(left + 46 * rank + 15, 34, str(batch), small))
    return shapes


def chart(cells: list[Cell], caption: str) -> str:
    panels = [shapes for panel in PANELS if (shapes := draw_panel(panel, cells))]
    if not panels:
        sys.exit("no cpu or gpu line has a peer's time, so there is nothing to draw")
    width = PANEL_WIDTH * len(PANELS)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {HEIGHT}" width="{width}"'
        f' height="{HEIGHT}" font-family="Helvetica, Arial, sans-serif" font-size="13"'
        f' fill="{INK}" role="img">',
        "<title>Tombola's speed-up over its peers</title>",
        box(0, 0, width, HEIGHT, "#ffffff"),
    ]
    for place, shapes in enumerate(panels):
        lines += [f'<g transform="translate({MARGIN + place * PANEL_WIDTH})">', *shapes, "</g>"]
    footer = (
        f"{STANDARD_VOCABULARY:,} f32 logits; the lower of confident and unsure rows. {caption}"
    )
    lines.append(text(MARGIN, HEIGHT - 14, footer.strip(), f'font-size="12" fill="{GREY}"'))
    return "\n".join([*lines, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("form", choices=("tables", "chart"), help="what to print")
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE")
    parser.add_argument("--caption", default="", help="for the chart: the hardware, say")
    arguments = parser.parse_args()
    try:
        cells = read_cells(arguments.files)
    except (OSError, UnicodeDecodeError) as error:
        sys.exit(str(error))
    print(chart(cells, arguments.caption) if arguments.form == "chart" else tables(cells))


if __name__ == "__main__":
    main()
