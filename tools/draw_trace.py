"""Draws a few steps of a trace from `tombola simulate --trace` or `generate --trace` as an SVG."""

import argparse
import json
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path

WIDTH = 980
LEFT = 120
RIGHT = 20
TOP = 80
LANE_HEIGHT = 44
BAR_HEIGHT = 26
WORK_BEGINS_US = 100
INK = "#24292f"
FORWARD = "forward pass"
# What is drawn, from back to front, with its colour and its entry in the key.
STYLES = {
    FORWARD: ("#c9d7ea", "forward pass"),
    "draw": ("#e08a1e", "draw"),
    "launch": ("#e08a1e", "draw"),
    "complete": ("#e08a1e", "draw"),
    "plan": ("#1a8f6e", "plan for the next draw"),
    "late plan": ("#cf222e", "late plan"),
    "admission": ("#8250df", "admission of a new request"),
}
# Each message's arrow has the colour of its work. Those of the replies are dashed.
MESSAGE_COLOURS = {
    "Admit": "#5a32a3",
    "Plan": "#0b5c45",
    "Process": "#0b5c45",
    "Ready": "#0b5c45",
    "Draw": "#8a4600",
    "Tokens": "#8a4600",
}
REPLIES = {"Ready", "Tokens"}


@dataclass(frozen=True)
class Span:
    name: str
    lane: int
    begin_us: float
    end_us: float


@dataclass(frozen=True)
class Message:
    name: str
    sent: Span
    received: Span


@dataclass(frozen=True)
class Trace:
    lane_names: dict[int, str]
    spans: list[Span]
    messages: list[Message]


def read(path: Path) -> Trace:
    events = json.loads(path.read_bytes())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    spans: dict[str, list[Span]] = {"X": [], "s": [], "f": []}
    for e in sorted(events, key=lambda event: event.get("id", 0)):
        if e["ph"] in spans:
            spans[e["ph"]].append(Span(e["name"], e["tid"], e["ts"], e["ts"] + e.get("dur", 0)))
    # A message arrives at the beginning of a span that has its name.
    handlers = {(s.lane, s.begin_us): s.name for s in spans["X"] if s.name in MESSAGE_COLOURS}
    messages = [
        Message(handlers[received.lane, received.begin_us], sent, received)
        for sent, received in zip(spans["s"], spans["f"], strict=True)
        if (received.lane, received.begin_us) in handlers
    ]
    return Trace(names, spans["X"], messages)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}"'
    return f'<rect {place} fill="{colour}"/>'


def arrow(name: str, line: str) -> str:
    dashes = ' stroke-dasharray="3 2"' if name in REPLIES else ""
    return f'<path class="arrow" stroke="{MESSAGE_COLOURS[name]}"{dashes} d="{line}"/>'


class Picture:
    def __init__(self, trace: Trace, begin_us: float, end_us: float) -> None:
        self.trace = trace
        self.begin_us = begin_us
        self.end_us = end_us
        shown = [s for s in trace.spans if s.end_us > begin_us and s.begin_us < end_us]
        self.spans = [span for name in STYLES for span in shown if span.name == name]
        lanes = sorted({span.lane for span in self.spans})
        self.middles = {lane: TOP + (i + 0.5) * LANE_HEIGHT for i, lane in enumerate(lanes)}
        self.bottom = TOP + len(lanes) * LANE_HEIGHT
        self.messages = [message for message in trace.messages if self.shows(message)]

    def x(self, time_us: float) -> float:
        share = (time_us - self.begin_us) / (self.end_us - self.begin_us)
        return LEFT + min(max(share, 0), 1) * (WIDTH - LEFT - RIGHT)

    def key(self) -> Iterator[str]:
        x = float(LEFT)
        for colour, words in dict.fromkeys(STYLES[span.name] for span in self.spans):
            yield box(x, 20, 14, 14, colour)
            yield text(x + 20, 32, words)
            x += 46 + 6.6 * len(words)
        x = float(LEFT)
        for name in MESSAGE_COLOURS:
            if any(message.name == name for message in self.messages):
                yield arrow(name, f"M{x:.1f} 53h26")
                yield text(x + 32, 58, name)
                x += 58 + 6.6 * len(name)

    def frame(self) -> Iterator[str]:
        for lane, y in self.middles.items():
            yield box(LEFT, y - BAR_HEIGHT / 2, WIDTH - LEFT - RIGHT, BAR_HEIGHT, "#f6f8fa")
            yield text(LEFT - 10, y + 4, self.trace.lane_names[lane], "end")
        length_us = self.end_us - self.begin_us
        unit = 10 ** math.floor(math.log10(length_us / 10))
        tick_us = next(unit * m for m in (1, 2, 5, 10) if length_us <= 10 * unit * m)
        for tick in range(int(length_us / tick_us) + 1):
            x = self.x(self.begin_us + tick * tick_us)
            yield box(x - 0.5, self.bottom, 1, 5, INK)
            yield text(x, self.bottom + 20, f"{tick * tick_us / 1000:g} ms", "middle")

    def bars(self) -> Iterator[str]:
        for span in self.spans:
            x, y = self.x(span.begin_us), self.middles[span.lane]
            width = max(self.x(span.end_us) - x, 0.6)
            yield box(x, y - BAR_HEIGHT / 2, width, BAR_HEIGHT, STYLES[span.name][0])
            if span.name == FORWARD and width > 90:
                yield text(x + width / 2, y + 4, FORWARD, "middle")

    def shows(self, message: Message) -> bool:
        sent, received = message.sent, message.received
        if sent.begin_us < self.begin_us or received.begin_us > self.end_us:
            return False
        if sent.lane == received.lane or not {sent.lane, received.lane} <= self.middles.keys():
            return False
        # An actor may find that others have done the work, and its arrow would end in nothing.
        return message.name in REPLIES or any(
            span.lane == received.lane and 0 <= span.begin_us - received.begin_us < WORK_BEGINS_US
            for span in self.spans
        )

    def arrows(self) -> Iterator[str]:
        for message in self.messages:
            x1, x2 = self.x(message.sent.begin_us), self.x(message.received.begin_us)
            y1, y2 = self.middles[message.sent.lane], self.middles[message.received.lane]
            edge = math.copysign(BAR_HEIGHT / 2, y2 - y1)
            yield arrow(message.name, f"M{x1:.1f} {y1 + edge}L{x2:.1f} {y2 - edge}")

    def svg(self) -> str:
        height = self.bottom + 34
        lines = [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}"'
            f' font-family="Helvetica, Arial, DejaVu Sans, sans-serif" font-size="13"'
            f' fill="{INK}">',
            "<title>A few decode steps, with a lane for each actor</title>",
            "<style>.arrow { marker-end: url(#head) }</style>",
            '<marker id="head" markerWidth="7" markerHeight="6" refX="6" refY="3" orient="auto">'
            '<path d="M0 0L7 3L0 6z"/></marker>',
            box(0, 0, WIDTH, height, "#fff"),
            *self.key(),
            *self.frame(),
            *self.bars(),
            *self.arrows(),
            "</svg>\n",
        ]
        return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("svg", type=Path)
    parser.add_argument("--first", type=int, help="the first pass, from 0; the middle by default")
    parser.add_argument("--steps", type=int, default=3)
    arguments = parser.parse_args()
    try:
        trace = read(arguments.trace)
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{arguments.trace}: cannot read it as a trace: {error}")

    passes = [span for span in trace.spans if span.name == FORWARD]
    first = (len(passes) - arguments.steps) // 2 if arguments.first is None else arguments.first
    if not 0 <= first < first + arguments.steps < len(passes):
        sys.exit(f"--first and --steps must end before the last of {len(passes)} forward passes")
    begin_us, end_us = passes[first].begin_us, passes[first + arguments.steps].begin_us
    picture = Picture(trace, begin_us - (end_us - begin_us) / 100, end_us)
    arguments.svg.write_text(picture.svg())


if __name__ == "__main__":
    main()
