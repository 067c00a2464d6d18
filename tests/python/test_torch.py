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


def pending(tensor):
    from torch.distributed._functional_collectives import AsyncCollectiveTensor

    return AsyncCollectiveTensor(torch.stack([tensor] * 3, 1))[:, -1]


def freed(tensor):
    """As FSDP leaves a tensor that it has sharded."""
    view = torch.cat([tensor] * 2)[1:]
    view.untyped_storage().resize_(0)
    return view


@pytest.mark.parametrize("field", ["logits", "mask", "probabilities"])
@pytest.mark.parametrize(
    "hollow", [pending, freed, torch.Tensor.to_sparse, lambda tensor: tensor.to("meta")]
)
def test_a_tensor_with_no_memory_of_its_own_is_refused(field, hollow):
    sampler = tombola.Sampler(V)
    step = {"logits": torch.zeros(1, V), "probabilities": torch.zeros(1, V)}
    step["mask"] = torch.full((1, 4), -1, dtype=torch.int32)
    step[field] = hollow(step[field])
    with pytest.raises(tombola.InvalidArgumentError, match=f"^{field}: .* no dense memory"):
        sampler.sample(sequences=sampler.open().sequences, **step)


def test_a_negated_view_is_read_with_its_sign_and_never_written():
    sampler = tombola.Sampler(V)
    sequences = sampler.open({"temperature": 0}).sequences
    logits = torch._neg_view(torch.arange(V, dtype=torch.float32))
    assert sampler.sample(logits, sequences).tokens.tolist() == [0]
    with pytest.raises(tombola.InvalidArgumentError, match="negated"):
        sampler.edit_in_place(logits, sequences)


@pytest.mark.parametrize("field", ["logits", "probabilities"])
def test_a_write_never_spoils_a_gradient_silently(field):
    sampler = tombola.Sampler(V)
    sequences = sampler.open({"repetition_penalty": 2}, [7]).sequences
    weights = torch.ones(1, 2, V, requires_grad=True)

    def write(tensor):
        if field == "logits":
            sampler.edit_in_place(tensor, sequences)
        else:
            sampler.sample(torch.zeros(V), sequences, probabilities=tensor)

    used_later = weights * 3
    write(used_later[:, -1])
    assert used_later[0, -1, 7].item() == pytest.approx(1.5 if field == "logits" else 1 / V)
    with pytest.raises(tombola.InvalidArgumentError, match=f"{field}: .* gradient"):
        used_later.sum().backward()

    used_earlier = weights * 3
    loss = used_earlier.square().sum()
    write(used_earlier.detach()[:, -1])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()

    copied = weights * 3
    write(copied[:, -1].detach().clone())
    copied.sum().backward()
    assert torch.equal(weights.grad, torch.full_like(weights, 3))
