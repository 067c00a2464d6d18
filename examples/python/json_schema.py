"""JSON that is valid under a schema: xgrammar fills a mask, and the draw obeys it."""

import json

import torch
import xgrammar
from transformers import AutoModelForCausalLM, AutoTokenizer

import tombola

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "maxLength": 20},
        "size": {"enum": ["small", "large"]},
        "coastal": {"type": "boolean"},
    },
    "required": ["city", "size", "coastal"],
    "additionalProperties": False,
}


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    # Many models pad their rows of logits. Only the tokenizer's entries count.
    text = tombola.token_bytes(tokenizer)[: model.config.vocab_size]
    size = len(text)

    tokenizer_info = xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=size)
    compiler = xgrammar.GrammarCompiler(tokenizer_info)
    grammar = compiler.compile_json_schema(json.dumps(SCHEMA), any_whitespace=False)
    matcher = xgrammar.GrammarMatcher(grammar)
    mask = xgrammar.allocate_token_bitmask(1, size)

    vocabulary = tombola.Vocabulary(size, text, [tokenizer.eos_token_id])
    sampler = tombola.Sampler(vocabulary)
    tokens = tokenizer.encode("A city in Portugal, as JSON:\n")
    sequences = sampler.open({"temperature": 0.7, "top_k": 40, "seed": 1}, tokens).sequences

    while not matcher.is_terminated():
        with torch.no_grad():  # For brevity there is no KV cache.
            outputs = model(torch.tensor([tokens]), use_cache=False, logits_to_keep=1)
        matcher.fill_next_token_bitmask(mask)
        events = sampler.sample(outputs.logits[:, -1], sequences, mask=mask).check()
        tokens += events.tokens.tolist()
        matcher.accept_token(tokens[-1])
        print(events[0].text, end="", flush=True)
    print()


if __name__ == "__main__":
    main()
