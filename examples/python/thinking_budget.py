"""A model's thought is closed when it has used its budget of tokens, and the answer follows.

This small model was not trained to reason, so the prompt opens the thought for it. With a
reasoning model, the markers are its own <think> and </think> tokens.
"""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tombola.transformers import Sampling

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BUDGET = 16


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    start = tokenizer.encode("<think>")
    end = tokenizer.encode("</think>\nIn short,")
    question = [{"role": "user", "content": "Why is the sky blue?"}]
    chat = tokenizer.apply_chat_template(question, add_generation_prompt=True, tokenize=False)
    prompt = tokenizer.encode(chat) + start

    params = {
        "thinking_token_budget": BUDGET,
        "reasoning_start_ids": start,
        "reasoning_end_ids": end,
    }
    result = model.generate(
        torch.tensor([prompt]), custom_generate=Sampling(params), max_new_tokens=BUDGET + 24
    )
    output = result[0, len(prompt) :].tolist()
    print(tokenizer.decode(start + output))
    closed_at = next(at for at in range(len(output)) if output[at : at + len(end)] == end)
    print(f"The thought took {closed_at} tokens.")


if __name__ == "__main__":
    main()
