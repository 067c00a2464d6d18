"""A top-p rollout for reinforcement learning, whose logprobs a trainer reproduces."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tombola
from tombola.transformers import Sampling

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPERATURE = 0.8
PARAMS = {
    "temperature": TEMPERATURE,
    "top_p": 0.9,
    "top_k": 0,
    "seed": 1,
    "draw": "gumbel",
    "logprobs": 0,
    "logprobs_mode": "processed",
    "return_entropy": True,
    "return_sampling_mask": True,
}


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    prompt = tokenizer("The old lighthouse keeper", return_tensors="pt").input_ids

    sampling = Sampling(PARAMS)
    result = model.generate(
        prompt,
        custom_generate=sampling,
        max_new_tokens=12,
        return_dict_in_generate=True,
        output_logits=True,
    )
    tokens = result.sequences[0, prompt.shape[1] :]
    rollout = sampling.outputs[0]
    logprobs = [each.logprob for each in rollout.logprobs]
    print(tokenizer.decode(result.sequences[0]))
    print("Tokens kept at each step:", *(len(kept) for kept in rollout.sampling_mask))

    # From the same logits, a trainer gets the same bits.
    logits = torch.cat(result.logits)
    scored = tombola.Sampler(logits.shape[1]).score_request(logits, tokens, PARAMS, prompt[0])
    same = scored.logprobs.tolist() == logprobs and scored.entropy.tolist() == rollout.entropy
    print("Scored to the bit:", same)

    # For a gradient, it takes the softmax over each step's kept set.
    outside = torch.ones_like(logits, dtype=torch.bool)
    for step, kept in enumerate(rollout.sampling_mask):
        outside[step, kept] = False
    own = (logits / TEMPERATURE).masked_fill(outside, -torch.inf).log_softmax(1)
    error = own.gather(1, tokens[:, None])[:, 0] - torch.tensor(logprobs)
    print(f"Largest difference in PyTorch: {error.abs().max():.1e}")


if __name__ == "__main__":
    main()
