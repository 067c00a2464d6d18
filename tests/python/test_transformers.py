"""`custom_generate` against transformers' own loop, on a real model."""

from typing import Any

import pytest

import tombola

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from tombola.transformers import Sampling, token_bytes  # noqa: E402

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = ["The capital of France is", "One, two, three, one, two, three, one, two, three, one,"]


class Rig:
    def __init__(self) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(NAME, padding_side="left")
        self.model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)

    def generate(self, prompts: list[str], **settings: Any) -> Any:
        inputs = self.tokenizer(prompts, return_tensors="pt", padding=True)
        return self.model.generate(**inputs, **{"max_new_tokens": 4} | settings)

    def new_tokens(self, prompts: list[str], params: Any, **settings: Any) -> Any:
        sampling = Sampling(params, tokenizer=self.tokenizer)
        length = max(map(len, self.tokenizer(prompts).input_ids))
        return self.generate(prompts, custom_generate=sampling, **settings)[:, length:].tolist()


@pytest.fixture(scope="module")
def rig() -> Rig:
    return Rig()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2, "bad_words_ids": [[7042]]},
        {"repetition_penalty": 1.5, "forced_eos_token_id": 5, "sequence_bias": [[[30], 3.0]]},
        {"eos_token_id": [7042, 30], "min_new_tokens": 1},
    ],
    ids=["plain", "native edits", "edits in torch", "an early end"],
)
def test_greedy_output_equals_transformers_own(rig: Rig, settings: dict[str, Any]) -> None:
    settings = settings | {"return_dict_in_generate": True, "output_logits": True}
    ours = rig.generate(PROMPTS, custom_generate=Sampling(), **settings)
    theirs = rig.generate(PROMPTS, **settings)
    assert ours.sequences.tolist() == theirs.sequences.tolist()
    torch.testing.assert_close(ours.logits, theirs.logits)
    assert ours.keys() == theirs.keys()
    assert ours[-1].get_seq_length() == theirs[-1].get_seq_length()  # The cache, by any name.


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 1.5, "top_k": 30, "top_p": 0.8, "min_p": 0.02, "repetition_penalty": 1.4},
        {"temperature": 1.3, "top_k": 0, "top_p": 0.9, "typical_p": 0.7},
        {"top_k": 0, "epsilon_cutoff": 0.001, "eta_cutoff": 0.02, "no_repeat_ngram_size": 1},
        {"temperature": 1.4, "top_h": 0.6, "top_p": 0.9},
    ],
)
def test_the_hf_profile_gives_the_processors_distribution(
    rig: Rig, settings: dict[str, Any]
) -> None:
    settings = settings | {"do_sample": True, "max_new_tokens": 1, "renormalize_logits": True}
    settings |= {"return_dict_in_generate": True, "output_scores": True}
    prompt = ["My favourite thing about the sea is"]
    ours = rig.generate(prompt, custom_generate=Sampling(), **settings).scores[0].exp()
    theirs = rig.generate(prompt, **settings).scores[0].exp()
    assert (theirs > 0).sum() > 1
    assert torch.equal(ours > 0, theirs > 0)
    assert (ours - theirs).abs().sum() < 1e-4


def test_rows_have_their_own_parameters_and_ignore_their_padding(rig: Rig) -> None:
    params = [{"seed": 1, "temperature": 2.0, "max_tokens": 3}, {"seed": 2, "temperature": 3.0}]
    together = rig.new_tokens(PROMPTS, params, do_sample=True)
    first = rig.new_tokens(PROMPTS[:1], params[0], do_sample=True, num_return_sequences=2)
    assert together[0] == [*first[0], rig.tokenizer.pad_token_id]
    assert first[0] != first[1]
    assert together[1:] == rig.new_tokens(PROMPTS[1:], params[1:], do_sample=True)

    # Were padding history, a ban on repeats would ban the pad token.
    pad = rig.tokenizer.pad_token_id
    only_pad = {"no_repeat_ngram_size": 1, "allowed_token_ids": [pad], "max_tokens": 1}
    assert rig.new_tokens(PROMPTS, only_pad) == [[pad], [pad]]


def test_dry_breaks_a_loop_and_a_stop_string_ends_a_row(rig: Rig) -> None:
    params = [{}, {"dry_multiplier": 5}, {"stop": "o,"}]
    rows = rig.new_tokens(PROMPTS[1:] * 3, params)
    plain, dry, stopped = rig.tokenizer.batch_decode(rows, skip_special_tokens=True)
    assert plain == " two, three,"
    assert not dry.startswith(" two")
    assert stopped == " two,"


def test_seeds_come_from_torch_and_a_streamer_gets_the_text(rig: Rig) -> None:
    sampling = Sampling()
    streamer = transformers.TextIteratorStreamer(rig.tokenizer, timeout=5)
    settings = {"do_sample": True, "temperature": 3.0, "custom_generate": sampling}
    torch.manual_seed(1)
    output = rig.generate(PROMPTS[:1], streamer=streamer, **settings)
    assert "".join(streamer) == rig.tokenizer.decode(output[0])
    torch.manual_seed(1)
    assert torch.equal(rig.generate(PROMPTS[:1], **settings), output)
    settings["custom_generate"] = Sampling({"seed": sampling.seeds[0]})
    assert torch.equal(rig.generate(PROMPTS[:1], **settings), output)


def test_what_cannot_be_honoured_is_refused(rig: Rig) -> None:
    cases: list[tuple[str, Any, dict[str, Any]]] = [
        ("beam_search", None, {"num_beams": 2}),
        ("assisted_generation", None, {"prompt_lookup_num_tokens": 3}),
        ("assisted_generation", None, {"assistant_model": rig.model}),
        ("synced_gpus", None, {"synced_gpus": True}),
        ("output_scores", None, {"output_scores": True, "return_dict_in_generate": True}),
        ("cache_implementation", None, {"cache_implementation": "paged"}),
        ("params", [{}, {}], {}),
        ("num_beams", {"num_beams": 2}, {}),
        ("top_p", {"top_p": 7}, {}),
        ("temperature", {"temperature": 1}, {"do_sample": True, "temperature": 2.0, "top_h": 0.5}),
        ("temperature", {"temp": 2}, {"do_sample": True, "temperature": 2.0, "top_h": 0.5}),
    ]
    for field, params, settings in cases:
        with pytest.raises(tombola.InvalidArgumentError, match=field):
            rig.generate(["Hi"], custom_generate=Sampling(params), **settings)
    with pytest.warns(UserWarning, match="top_k has no effect"):
        rig.generate(
            ["Hi"], custom_generate=Sampling({"mirostat": 2, "top_k": 3}), max_new_tokens=1
        )


def test_token_bytes_spell_the_text(rig: Rig) -> None:
    text = "Naïve\tcafé\u00ad\u00a0 \U0001f3b2\n"
    pieces = token_bytes(rig.tokenizer)
    assert b"".join(pieces[token] for token in rig.tokenizer.encode(text)) == text.encode()
    assert pieces[rig.tokenizer.eos_token_id] == b""

    vocab = {"<unk>": 0, "<s>": 1, "</s>": 2, "\u2581a": 3, "<0x0A>": 4}
    sentence_piece = transformers.LlamaTokenizer(vocab=vocab, merges=[])
    assert token_bytes(sentence_piece) == [b"", b"", b"", b" a", b"\n"]
