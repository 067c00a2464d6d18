"""PyTorch tensors on the CPU."""

import pytest

import tombola

torch = pytest.importorskip("torch")
V = 100


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_view_is_read_and_written_where_it_lies(dtype: str) -> None:
    sampler = tombola.Sampler(V)
    params = {"temperature": 0, "repetition_penalty": 2, "n": 2}
    sequences = torch.tensor(sampler.open(params, torch.tensor([7])).sequences)
    whole = torch.zeros(2, 3, V, dtype=getattr(torch, dtype))
    whole[:, -1, 7] = 4
    whole[1, -1, 8] = 3
    logits = whole[:, -1]
    assert sampler.sample(logits, sequences, commit=False).tokens.tolist() == [7, 8]
    sampler.edit_in_place(logits, sequences)
    assert whole[:, :, 7].tolist() == [[0, 0, 2]] * 2


def test_tensors_with_a_gradient_or_from_inference_mode() -> None:
    sampler = tombola.Sampler(V)
    sequences = sampler.open({"temperature": torch.tensor(0.5)}).sequences
    logits = torch.randn(1, V, requires_grad=True)
    with torch.inference_mode():
        probabilities = torch.empty(1, V)
    sampler.sample(logits, sequences, probabilities=probabilities).check()
    torch.testing.assert_close(probabilities.clone(), (2 * logits).softmax(1))
