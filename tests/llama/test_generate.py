"""Runs `tombola generate` and the examples as a user does. Their folder is the argument."""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAMS = Path(sys.argv[1])
SKIPPED = 77
COUNTING = "one, two, three, four,"


def generate(*arguments: str, **params: object) -> subprocess.CompletedProcess[str]:
    body = json.dumps({"temperature": 0, "max_tokens": 2} | params)
    command = [str(PROGRAMS / "tombola"), "generate", "--threads=1", "--params", body, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


class GenerateTest(unittest.TestCase):
    def test_a_trace_has_the_passes_and_none_of_the_text(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "trace.json"
            self.assertEqual(generate("--trace", str(path), COUNTING).stdout, " five,\n")
            trace = path.read_text()
        names = [event["name"] for event in json.loads(trace)["traceEvents"]]
        self.assertEqual(names.count("forward pass"), 2)
        self.assertNotRegex(trace, "four|five")

    def test_standard_output_is_the_texts_in_the_order_of_their_prompts(self) -> None:
        result = generate(COUNTING, "Monday, Tuesday, Wednesday,", max_tokens=3, stop=["Friday"])
        self.assertEqual(result.stdout, " five, six\n\n Thursday, \n")
        self.assertRegex(
            result.stderr,
            r"\Aprompt 1: seed \d+, .*, length\nprompt 2: seed \d+, .*, stop\n.* tokens/s\n\Z",
        )
        self.assertEqual(result.returncode, 0)

    def test_the_reported_seed_gives_the_text_again(self) -> None:
        first = generate("A word:", temperature=2, max_tokens=6)
        seed = int(re.findall(r"seed (\d+)", first.stderr)[0])
        again = generate("A word:", temperature=2, max_tokens=6, seed=seed)
        self.assertEqual(again.stdout, first.stdout)

    def test_a_beam_search_prints_its_n_best(self) -> None:
        best, second = generate(COUNTING, temperature=1, beam_width=3, n=2).stdout.split("\n\n")
        self.assertEqual(best, " five,")
        self.assertNotIn(second.rstrip("\n"), ["", best])

    def test_chat_answers_and_ends_its_turn(self) -> None:
        result = generate("--chat", "Say hello.", max_tokens=40)
        if "no chat template" in result.stderr:
            self.skipTest("the model has no chat template")
        self.assertRegex(result.stdout, r"\AHello[^<]*\Z")
        self.assertIn(", stop\n", result.stderr)

    def test_a_prompt_that_looks_like_a_list_or_an_option_is_one_prompt(self) -> None:
        result = generate("--", "[1, 2, 3]", "--chat", max_tokens=1)
        self.assertRegex(result.stderr, r"\Aprompt 1: .* [79] tokens in.*\nprompt 2: .*\nload ")

    def test_a_prompt_that_is_too_long_fails_alone(self) -> None:
        result = generate("--context=16", "word " * 20, COUNTING)
        self.assertEqual(result.stdout, " five,\n")
        self.assertRegex(result.stderr, "prompt 1 failed: .*16")
        self.assertEqual(result.returncode, 1)

    def test_a_wrong_call_gets_one_line_that_names_the_fault(self) -> None:
        for result, words in [
            (generate(), "prompt"),
            (generate(COUNTING, top_p=7), "top_p"),
            (generate(COUNTING, stop_token_ids=[999_999]), "stop_token_ids"),
            (generate(COUNTING, "--model", __file__), "no GGUF model"),
        ]:
            self.assertRegex(result.stderr, rf"\Atombola: .*{words}.*\n\Z")
            self.assertEqual((result.returncode, result.stdout), (2, ""))

    def test_the_example_needs_fewer_passes_than_tokens(self) -> None:
        prompt = "I am a man of the world, and I am a man of the world. I am a man"
        command = [str(PROGRAMS / "example-prompt-lookup"), os.environ["TOMBOLA_MODEL"], prompt]
        output = subprocess.check_output(command, text=True, timeout=120)
        tokens, passes = map(int, re.findall(r"(\d+) tokens in (\d+) forward passes", output)[0])
        self.assertTrue(output.startswith(" of the world"), output)
        self.assertLess(passes, tokens)

    def test_the_model_example_continues_its_prompt(self) -> None:
        command = [str(PROGRAMS / "example-llama-model"), os.environ["TOMBOLA_MODEL"]]
        self.assertRegex(subprocess.check_output(command, text=True, timeout=120), r"\A a time")

    def test_the_sampler_example_answers_alone_and_in_slots(self) -> None:
        command = [str(PROGRAMS / "example-llama-sampler"), os.environ["TOMBOLA_MODEL"]]
        output = subprocess.check_output(command, text=True, timeout=120)
        self.assertRegex(output, r"(?s)\A Paris.*\nslot 0: Rome.*\nslot 1: four")


if __name__ == "__main__":
    if "TOMBOLA_MODEL" not in os.environ:
        print("Skipped: TOMBOLA_MODEL is not set")
        sys.exit(SKIPPED)
    unittest.main(argv=sys.argv[:1])
