"""The `llama-server` dialect against the stock server, which gives the logits and the answers.

The arguments are the folder of Tombola's programs, and the stock llama-server.
"""

import json
import math
import os
import subprocess
import sys
import unittest
from pathlib import Path

import server_bodies as bodies
from servers import Server

PROGRAMS, STOCK = Path(sys.argv[1]), Path(sys.argv[2])
SKIPPED = 77
LISTED = 300
ALL = 1 << 20
END_TOKENS = [0, 2]  # Of the default model.


def needs_a_host(body: bodies.Body) -> bool:
    """`tombola replay` has no grammars, and no tokenizer for text in a bias."""
    biases = body.get("logit_bias")
    has_text = isinstance(biases, list) and any(isinstance(pair[0], str) for pair in biases)
    return bool(has_text or body.get("grammar") or body.get("json_schema"))


class DialectTest(unittest.TestCase):
    def setUp(self) -> None:
        self.server = Server(STOCK, ["-m", os.environ["TOMBOLA_MODEL"], "-t", "1", "-np", "1"])
        self.addCleanup(self.server.close)
        self.server.wait_until_ready()
        self.first_token({"n_probs": 1})  # From now on the prompt is cached, and its logits repeat.

    def first_token(self, body: bodies.Body) -> bodies.Body:
        fixed = {"prompt": bodies.PROMPT, "n_predict": 1, "cache_prompt": True, "stream": False}
        status, answer = self.server.post("/completion", body | fixed)
        self.assertEqual(status, 200, answer)
        return answer["completion_probabilities"][0]

    def logit_minus_logprob(self, last: int, logprobs: list[float]) -> float:
        """The server tells no logits, but a penalty shows how large the last token's logit is."""
        body = bodies.OPEN | {"temperature": 1, "repeat_penalty": 1.25, "repeat_last_n": 1}
        listed = self.first_token(body | {"n_probs": ALL, "post_sampling_probs": True})["top_probs"]
        change = {e["id"]: math.log(e["prob"]) - logprobs[e["id"]] for e in listed if e["prob"] > 0}
        lost = change[listed[0]["id"]] - change[last]  # A fifth of the logit, which is positive.
        return 5 * lost - logprobs[last]

    def replay(self, cases: list[bodies.Body]) -> list[bodies.Body]:
        row = sorted(self.first_token({"n_probs": ALL})["top_logprobs"], key=lambda e: e["id"])
        _, tokenized = self.server.post("/tokenize", {"content": bodies.PROMPT})
        logprobs = [entry["logprob"] for entry in row]
        shift = self.logit_minus_logprob(tokenized["tokens"][-1], logprobs)
        line = {
            "logits": [logprob + shift for logprob in logprobs],
            "text": [entry["token"] for entry in row],
            "prompt": tokenized["tokens"],
            "end_tokens": END_TOKENS,
        }
        lines = [json.dumps(line | {"params": b | {"dialect": "llama-server"}}) for b in cases]
        command = [PROGRAMS / "tombola", "replay", "-"]
        output = subprocess.run(command, input="\n".join(lines), stdout=subprocess.PIPE, text=True)
        return [json.loads(answer) for answer in output.stdout.splitlines()]

    def test_a_body_gives_the_stock_servers_distribution(self) -> None:
        clients = [case["body"] for case in bodies.CLIENTS if case["dialect"] == "llama-server"]
        cases = [
            body | {"xtc_probability": 1} if body.get("xtc_probability") else body
            for body in bodies.WHOLE + bodies.OUT_OF_RANGE + clients
            if not needs_a_host(body) and "messages" not in body
        ]
        self.assertGreater(len(cases), 40)
        for body, answer in zip(cases, self.replay(cases), strict=True):
            with self.subTest(body):
                self.assertEqual(answer["status"], "ok", answer.get("error"))
                listed = self.first_token(body | {"n_probs": LISTED, "post_sampling_probs": True})
                stock = {entry["id"]: entry["prob"] for entry in listed["top_probs"]}
                ours = dict(answer["distribution"])
                # A list that is cut says nothing of the other tokens.
                for token in stock.keys() | (ours.keys() if len(stock) < LISTED else set()):
                    self.assertAlmostEqual(ours.get(token, 0), stock.get(token, 0), delta=1e-4)


if __name__ == "__main__":
    if "TOMBOLA_MODEL" not in os.environ:
        sys.exit(SKIPPED)
    unittest.main(argv=sys.argv[:1])
