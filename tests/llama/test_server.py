"""Stock llama-server and ours, side by side on loopback.

The arguments are the folder of Tombola's programs, and the stock llama-server.
"""

import os
import re
import subprocess
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path

import server_bodies as bodies
from servers import Server

PROGRAMS, STOCK = Path(sys.argv[1]), Path(sys.argv[2])
SKIPPED = 77
TOLERANCE = 1e-4
COUNTING = "one, two, three, one, two, three, one, two, three, one,"


def values_of(key: str, answer: object) -> Iterator:
    """Wherever the key is, since each endpoint nests its results in its own way."""
    if isinstance(answer, dict):
        for name, value in answer.items():
            yield from [value] if name == key else values_of(key, value)
    elif isinstance(answer, list):
        for each in answer:
            yield from values_of(key, each)


def text_of(answer: object) -> str:
    parts = [*values_of("content", answer), *values_of("text", answer)]
    return "|".join(part for part in parts if isinstance(part, str))


class SideBySide(unittest.TestCase):
    options: tuple[str, ...] = ()

    @classmethod
    def setUpClass(cls) -> None:
        options = ["-m", os.environ["TOMBOLA_MODEL"], "-t", "1", "-c", "1536", "-np", "3"]
        options += ["--cache-ram", "0", *cls.options]
        cls.stock = Server(STOCK, options)
        cls.addClassCleanup(cls.stock.close)
        environment = {"TOMBOLA_LLAMA_SERVER": str(STOCK)}
        cls.ours = Server(PROGRAMS / "tombola-llama-server", options, environment)
        cls.addClassCleanup(cls.ours.close)
        cls.stock.wait_until_ready()
        cls.ours.wait_until_ready()

    def both(self, body: dict, path: str = "/completion") -> tuple[int, object, object]:
        """Logits move with a slot's cache, so both servers get the same requests in one slot."""
        several = body.get("n_cmpl", body.get("n", 1)) > 1 or isinstance(body.get("prompt"), list)
        body = body | ({"cache_prompt": False} if several else {"id_slot": 0})
        status, stock = self.stock.post(path, body)
        our_status, ours = self.ours.post(path, body)
        self.assertEqual(our_status, status, ours)
        return status, stock, ours

    def same_greedy_text(self, body: dict, path: str = "/completion", tokens: int = 4) -> object:
        greedy = {"temperature": 0, "dynatemp_range": 0, "xtc_probability": 0}
        status, stock, ours = self.both(body | greedy | {"n_predict": tokens}, path)
        self.assertEqual(status, 200, stock)
        self.assertEqual(text_of(ours), text_of(stock))
        return ours

    def our_text(self, body: dict) -> str:
        # Stock gets it too, so that the two caches stay alike.
        status, _, ours = self.both({"prompt": "Once upon a", "cache_prompt": False} | body)
        self.assertEqual(status, 200, ours)
        return text_of(ours)


class BodiesTest(SideBySide):
    def same_probabilities(self, body: dict, path: str = "/completion") -> None:
        """Of the first token, since the two servers then draw different ones."""
        body = body | {"n_predict": 1, "n_probs": 300, "post_sampling_probs": True}
        if body.get("xtc_probability"):
            body["xtc_probability"] = 1
        _, *answers = self.both(body, path)
        stock, ours = (
            {entry["id"]: entry["prob"] for entry in next(values_of("top_probs", answer))}
            for answer in answers
        )
        self.assertGreater(sum(stock.values()), 0.1)
        # Where the list is cut, near ties may swap at its end.
        floor = min(stock.values()) if len(stock) == 300 else 0
        for token in stock.keys() | ours.keys():
            self.assertAlmostEqual(ours.get(token, floor), stock.get(token, floor), delta=TOLERANCE)

    def compare(self, body: dict, path: str = "/completion") -> list[str]:
        """Returns what our server says that llama.cpp's code ran, for the body as it is."""
        start = len(self.ours.log())
        status, *_ = self.both(body | {"n_predict": 1}, path)
        said = re.findall("llama.cpp's own code runs (.*)", self.ours.log()[start:])
        if status != 200:
            return ["refused"]
        # A grammar redraws only after a rejection, so its probabilities depend on the first draw.
        if not (body.get("grammar") or body.get("json_schema")) or body.get("temperature") == 0:
            self.same_probabilities(body, path)
        if "temperature" in body.get("samplers", ["temperature"]):
            self.same_greedy_text(body, path)
        return said

    def test_every_sampler_of_the_server(self) -> None:
        for body in bodies.WHOLE:
            with self.subTest(body):
                self.assertEqual(self.compare({"prompt": bodies.PROMPT} | body), [])

    def test_chains_that_tombola_runs_only_the_end_of(self) -> None:
        for body, names in bodies.PARTLY_STOCK:
            with self.subTest(body):
                self.assertEqual(self.compare({"prompt": bodies.PROMPT} | body), [names])

    def test_the_bodies_of_real_clients(self) -> None:
        for case in bodies.CLIENTS:
            body = case["body"]
            path = "/v1/completions" if "model" in body else "/completion"
            with self.subTest(case["name"]):
                said = self.compare(body, "/v1/chat/completions" if "messages" in body else path)
                if case["dialect"] == "llama-server":
                    self.assertEqual(said, [])

    def test_a_streamed_chat(self) -> None:
        body = {"messages": [{"role": "user", "content": "Say hello."}], "stream": True}
        self.assertIn("Hello", text_of(self.same_greedy_text(body, "/v1/chat/completions")))

    def test_values_out_of_range(self) -> None:
        for body in bodies.OUT_OF_RANGE + bodies.NOT_IN_THE_DIALECT:
            with self.subTest(body):
                self.compare({"prompt": bodies.PROMPT} | body)

    def test_both_refuse_the_same_bodies(self) -> None:
        for body in bodies.REFUSED:
            with self.subTest(body):
                self.assertEqual(self.compare({"prompt": bodies.PROMPT} | body), ["refused"])

    def test_raw_probabilities_are_the_stock_ones(self) -> None:
        body = {"prompt": bodies.PROMPT, "n_predict": 2, "n_probs": 3, "temperature": 0}
        _, stock, ours = self.both(body)
        self.assertEqual(ours["completion_probabilities"], stock["completion_probabilities"])

    def test_a_sampled_text_keeps_to_its_grammar(self) -> None:
        for seed in range(3):
            body = {"grammar": 'root ::= [0-9] "," [x-z]', "seed": seed, "n_predict": 9}
            self.assertRegex(self.our_text(body), r"\A\d,[x-z]\Z")

    def test_a_reasoning_budget_forces_its_end(self) -> None:
        body = {"prompt": COUNTING, "reasoning_budget_tokens": 1}
        body |= {"reasoning_budget_start_tag": " two", "reasoning_budget_end_tag": " stop"}
        body |= {"reasoning_budget_message": ""}
        self.assertIn(" stop", text_of(self.same_greedy_text(body, tokens=6)))

    def test_a_seed_gives_one_text_whether_drawn_in_place_or_from_the_array(self) -> None:
        for settings in (bodies.DRY, {"mirostat": 2, "mirostat_eta": 0.9}):
            body = {"seed": 5, "temperature": 1.5, "n_predict": 8} | settings
            text = self.our_text(body)
            with_array = body | {"n_probs": 1, "post_sampling_probs": True}
            self.assertEqual(self.our_text(with_array), text)
            self.assertNotEqual(self.our_text(body | {"seed": 6}), text)

    def test_without_a_seed_texts_differ(self) -> None:
        # Only letters, since llama-server answers a text that is not UTF-8 with an error.
        letters = [[letter, 1000] for letter in "abcdefghijklmnopqrstuvwxyz"]
        body = bodies.OPEN | {"temperature": 20, "n_predict": 6, "logit_bias": letters}
        self.assertNotEqual(self.our_text(body), self.our_text(body))


class SlotsTest(SideBySide):
    def test_the_slots_of_a_decode_are_drawn_in_one_call(self) -> None:
        prompts = ["one, two, three,", "Monday, Tuesday,", "The capital of France is"]
        body = {"prompt": prompts, "ignore_eos": True, "repeat_penalty": 1.5}
        self.same_greedy_text(body, tokens=8)
        # These end at different steps, so draws are made that the server never asks for.
        self.same_greedy_text(body | {"stop": [","]}, tokens=8)
        samples = {"n_cmpl": 3, "n_predict": 8, "temperature": 2, "ignore_eos": True}
        self.assertEqual(len(set(self.our_text(samples).split("|"))), 3)

        self.assertEqual(self.ours.stop(), 0)
        said = re.search(r"drew (\d+) tokens in place, in (\d+) calls, and 0 from", self.ours.log())
        self.assertGreater(int(said[1]), 48)
        self.assertLess(int(said[2]), int(said[1]) * 0.7)


class LookupSpeculationTest(SideBySide):
    options = ("--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", "2")
    options += ("--spec-ngram-simple-size-m", "3")

    def test_drafts_are_accepted_and_the_text_is_the_stock_one(self) -> None:
        body = {"prompt": COUNTING}
        self.assertGreater(self.same_greedy_text(body, tokens=12)["timings"]["draft_n_accepted"], 0)
        timings = self.same_greedy_text(body | bodies.DRY | {"dry_multiplier": 0.05}, tokens=12)[
            "timings"
        ]
        self.assertLess(timings["draft_n_accepted"], timings["draft_n"])


class ModelSpeculationTest(SideBySide):
    options = ("--spec-type", "draft-simple", "-md", os.environ.get("TOMBOLA_MODEL", ""))
    options += ("--spec-draft-n-max", "3", "--spec-draft-p-min", "0.3", "-td", "1")

    @classmethod
    def setUpClass(cls) -> None:
        # Newer versions can verify by rejection, which reads both models' probabilities.
        if b"--spec-draft-sampling" in subprocess.check_output([STOCK, "--help"]):
            cls.options += ("--spec-draft-sampling", "probabilistic")
        super().setUpClass()

    def test_a_model_accepts_its_own_drafts(self) -> None:
        body = {"prompt": COUNTING, "n_predict": 12, "seed": 1}
        self.assertGreater(self.same_greedy_text(body, tokens=12)["timings"]["draft_n_accepted"], 4)
        _, _, sampled = self.both(body | {"temperature": 0.5})
        self.assertGreater(sampled["timings"]["draft_n_accepted"], 4)
        self.assertNotRegex(self.ours.log(), "tombola: (a draw failed|the probabilities)")


if __name__ == "__main__":
    if "TOMBOLA_MODEL" not in os.environ:
        sys.exit(SKIPPED)
    unittest.main(argv=[sys.argv[0], *sys.argv[3:]])
