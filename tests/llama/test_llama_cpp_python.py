"""tombola.llama_cpp beside llama-cpp-python's own class, on the real model."""

import os
import unittest

import llama_cpp
import numpy as np

import tombola
from tombola.llama_cpp import Llama

OPTIONS = {"model_path": os.environ["TOMBOLA_MODEL"], "n_threads": 1, "n_threads_batch": 1}
COUNTING = "one, two, three, one, two, three, one,"
ours, stock = Llama(**OPTIONS, verbose=False), llama_cpp.Llama(**OPTIONS, verbose=False)


def text(llm: llama_cpp.Llama, prompt: str = COUNTING, **settings: object) -> str:
    llm.reset()
    return llm(prompt, **{"temperature": 0, "max_tokens": 4} | settings)["choices"][0]["text"]


class LlamaTest(unittest.TestCase):
    def setUp(self) -> None:
        ours.params = {}

    def test_greedy_text_is_the_stock_one(self) -> None:
        two = stock.tokenize(b" two", add_bos=False)[0]
        digits = llama_cpp.LlamaGrammar.from_string('root ::= [0-9] "," [0-9]')
        texts = set()
        for settings in ({}, {"logit_bias": {two: -100}}, {"grammar": digits}):
            texts.add(expected := text(stock, **settings))
            self.assertEqual(text(ours, **settings), expected)
        self.assertEqual(len(texts), 3)

    def test_a_chat_ends_where_the_stock_one_does(self) -> None:
        messages = [{"role": "user", "content": "What is 2 + 2? Say only the number."}]
        answers = [
            llm.create_chat_completion(messages, temperature=0, max_tokens=30)["choices"][0]
            for llm in (ours, stock)
        ]
        self.assertEqual(answers[0], answers[1])
        self.assertEqual(answers[0]["finish_reason"], "stop")

    def test_params_reach_the_sampler_with_the_prompt(self) -> None:
        self.assertEqual(text(ours), " two, three,")
        ours.params = {"dry_multiplier": 5}
        self.assertNotRegex(text(ours), r"\A two")
        ours.params = {"max_tokens": 2}
        self.assertEqual(text(ours), " two,")

    def test_a_seed_repeats_its_text(self) -> None:
        first, again, other = (text(ours, "Once", temperature=2, seed=seed) for seed in (1, 1, 2))
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)

    def test_errors_reach_the_caller_and_harm_no_later_call(self) -> None:
        for params in ({"top_p": 2}, {"n": 2}):
            ours.params = params
            with self.assertRaises(tombola.InvalidArgumentError):
                text(ours)
        ours.params = {"dry_multiplyer": 1}
        with self.assertWarnsRegex(UserWarning, "dry_multiplyer"):
            text(ours)
        ours.params = {}
        with self.assertRaisesRegex(Exception, "NaN"):
            text(ours, logits_processor=[lambda _, row: row * np.nan])
        self.assertEqual(text(ours), " two, three,")


if __name__ == "__main__":
    unittest.main()
