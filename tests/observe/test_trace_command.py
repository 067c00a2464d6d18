"""Runs `tombola simulate --trace`, and draws the result. The command is the argument."""

import json
import subprocess
import sys
import tempfile
import unittest
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

TOMBOLA = sys.argv[1]
DRAW_TRACE = Path(__file__).resolve().parents[2] / "tools/draw_trace.py"
LOAD = [
    "--requests=32",
    "--batch=32",
    "--tokens=8",
    "--case=grammar",
    "--workers=2",
    "--forward-ms=20",
]


def simulate(trace: Path) -> subprocess.CompletedProcess[str]:
    command = [TOMBOLA, "simulate", *LOAD, "--trace", str(trace)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


class TraceTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def test_each_actor_has_a_lane_and_each_message_an_arrow(self) -> None:
        trace, svg = self.folder / "trace.json", self.folder / "trace.svg"
        self.assertEqual(simulate(trace).returncode, 0)
        events = json.loads(trace.read_text())["traceEvents"]
        kinds = {
            e["tid"]: e["args"]["name"].split()[0] for e in events if e["name"] == "thread_name"
        }
        spans = [event for event in events if event["ph"] == "X"]
        self.assertEqual(sum(span["name"] == "draw" for span in spans), 32 * 8)
        self.assertEqual(sum(span["name"] == "admission" for span in spans), 32)
        self.assertEqual(
            {kinds[span["tid"]] for span in spans if span["name"] == "forward pass"}, {"forward"}
        )

        # Perfetto drops a span that only partly overlaps another of its lane.
        open_ends_ns: dict[int, list[int]] = defaultdict(list)
        for span in spans:
            begin_ns = round(span["ts"] * 1000)
            end_ns = begin_ns + round(span["dur"] * 1000)
            outer = [end for end in open_ends_ns[span["tid"]] if end > begin_ns]
            self.assertTrue(all(end_ns <= end for end in outer), span)
            open_ends_ns[span["tid"]] = [*outer, end_ns]

        starts, ends = ({e["id"]: e for e in events if e["ph"] == phase} for phase in "sf")
        self.assertEqual(starts.keys(), ends.keys())
        self.assertTrue(all(starts[arrow]["ts"] <= ends[arrow]["ts"] for arrow in starts))
        routes = [(kinds[starts[arrow]["tid"]], kinds[ends[arrow]["tid"]]) for arrow in starts]
        self.assertEqual(routes.count(("host", "forward")), 32)
        self.assertLessEqual({("forward", "processor"), ("forward", "sampler")}, set(routes))

        # A Draw goes to a sampler, and that sampler's Tokens come back.
        names = {(span["tid"], span["ts"]): span["name"] for span in spans}
        messages = {
            (*route, names[ends[arrow]["tid"], ends[arrow]["ts"]])
            for route, arrow in zip(routes, starts, strict=True)
        }
        self.assertLessEqual(
            {("forward", "sampler", "Draw"), ("sampler", "forward", "Tokens")}, messages
        )

        subprocess.run([sys.executable, DRAW_TRACE, trace, svg], check=True)
        self.assertIn("forward 1", list(ElementTree.parse(svg).getroot().itertext()))

    def test_a_path_that_cannot_be_written_is_refused_before_the_run(self) -> None:
        result = simulate(self.folder / "missing/trace.json")
        self.assertEqual((result.returncode, result.stdout), (2, ""))
        self.assertIn("--trace: cannot write to", result.stderr)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
