"""Array steps, on the CPU and, where there is one, on a GPU."""

import pytest
import torch

import tombola
from tombola import EntryStatus, Request

V = 100
NEVER_REPEATS = {"temperature": 0, "presence_penalty": 200}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    with torch.device(request.param):
        yield request.param


@pytest.fixture
def sampler(device):
    return tombola.Sampler(V, max_sequences=4, cuda_device=0 if device == "cuda" else None)


def rising(rows):
    return torch.arange(V, dtype=torch.bfloat16).repeat(rows, 1)


def ints(*shape):
    return torch.zeros(shape, dtype=torch.int32)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_steps_are_queued_with_no_event_read(sampler, dtype):
    sampler.open_batch([Request(NEVER_REPEATS), Request(NEVER_REPEATS, output=[99])], [3, 1])
    tokens, status = torch.zeros(5, 3, dtype=dtype), ints(3)
    for step in range(5):
        slots = torch.tensor([3, 1, 0]) if step % 2 else [3, 1, 0]
        sampler.step(rising(3), slots, tokens[step], status=status, skip=[False, step == 2, False])
    assert tokens.T.tolist() == [[99, 98, 97, 96, 95], [98, 97, -1, 96, 95], [-1] * 5]
    assert status.tolist() == [EntryStatus.OK, EntryStatus.OK, EntryStatus.NO_SEQUENCE]
    assert not sampler.receive(0)


def test_a_tree_reports_its_path(sampler):
    sampler.open_batch([Request(NEVER_REPEATS)], [0])
    tokens, path, counts = ints(1, 5), ints(1, 5), ints(1)
    drafts, parents = torch.tensor([[7, 99, 98, -1]]), torch.tensor([[-1, -1, 1, -1]])
    sampler.step(rising(5), [0], tokens, drafts=drafts, parents=parents, path=path, counts=counts)
    assert (tokens.tolist(), path.tolist()) == ([[99, 98, 97, -1, -1]], [[0, 2, 3, -1, -1]])
    assert counts.item() == 3


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_draft_logits_that_equal_the_targets_are_always_accepted(sampler, dtype):
    sampler.open_batch([Request({"seed": 1, "n": 2})], [0])
    logits, counts = rising(6) / 64, ints(2)
    padded = torch.zeros(2, 2, V + 4, dtype=dtype)
    padded[..., :V] = logits[0]
    drafts = torch.tensor([[5, 6], [7, 8]])
    sampler.step(logits, [0, 1], ints(2, 3), drafts=drafts, draft_logits=padded, counts=counts)
    assert counts.tolist() == [3, 3]


def test_logprobs_and_a_narrow_mask(sampler, device):
    sampler.open_batch([Request({"temperature": 0, "logprobs": 2, "logprob_token_ids": [4]})], [0])
    mask = torch.full((1, 1), -1, dtype=torch.int32, device="cpu")
    arrays = {
        "logprobs": torch.zeros(1),
        "ranks": ints(1),
        "top_tokens": ints(1, 3),
        "token_logprobs": torch.zeros(1, 1),
    }
    tokens = ints(1)
    sampler.step(
        rising(1), [0], tokens, mask=mask.pin_memory() if device == "cuda" else mask, **arrays
    )
    expected = rising(1)[0].float().log_softmax(0)
    assert (tokens.item(), arrays["ranks"].item()) == (31, 69)
    assert arrays["top_tokens"].tolist() == [[99, 98, -1]]
    assert arrays["logprobs"].item() == pytest.approx(expected[31].item())
    assert arrays["token_logprobs"].item() == pytest.approx(expected[4].item())


def test_a_bad_request_in_a_batch_harms_no_other(sampler):
    requests = [Request({"top_p": 7}), Request(prompt=[0.5]), Request(), Request(), Request()]
    outcomes = sampler.open_batch(requests, [0, 1, 2, 2, 9])
    fields = [
        str(each).split()[0].strip(":") for each in outcomes if isinstance(each, tombola.Error)
    ]
    assert fields == ["top_p", "prompt", "slot", "slot"]
    fork = sampler.fork(outcomes[2].sequence)
    sampler.place(fork, 0)
    with pytest.raises(tombola.NotFoundError):
        sampler.close_batch([outcomes[2].sequence, 0])
    status = ints(2)
    sampler.step(rising(2), [0, 2], ints(2), status=status)
    assert status.tolist() == [EntryStatus.OK, EntryStatus.NO_SEQUENCE]


@pytest.mark.parametrize(
    ("field", "array"),
    [
        ("tokens", lambda: torch.zeros(2)),
        ("tokens", lambda: ints(3)),
        ("counts", lambda: ints(4)[::2]),
        ("status", lambda: torch.zeros(2, dtype=torch.int64)),
        ("drafts", lambda: ints(2)),
        ("index", lambda: [0]),
        ("draft_logits", lambda: torch.zeros(2, V)),
        ("sampling_mask", lambda: ints(2, 3)),
    ],
)
def test_a_wrong_array_is_refused_by_name(sampler, field, array):
    with pytest.raises(tombola.InvalidArgumentError, match=f"^{field}:"):
        sampler.step(rising(2), [0, 1], **{"tokens": ints(2), field: array()})


def test_a_misspelt_array_is_refused(sampler):
    with pytest.raises(TypeError, match="count"):
        sampler.step(rising(1), [0], ints(1), count=ints(1))


def test_device_memory_follows_its_formula():
    v, s, r, t = 128_256, 256, 512, 256 * 131_072
    e = min(v + 16_384, 131_072)
    formula = s * (12.25 * v + 40_000 + e) + r * (5.375 * v + 1600 + e) + 4 * t
    assert tombola.Sampler.device_bytes(v) == pytest.approx(formula, rel=0.002)


@needs_gpu
def test_a_replay_alone_is_a_step():
    sampler = tombola.Sampler(V, max_sequences=2, cuda_device=0)
    with torch.device("cuda"):
        logits, slots, tokens = rising(1), ints(1), ints(1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sampler.step(logits, slots, tokens)
    for _ in range(2):
        (admission,) = sampler.open_batch([Request(NEVER_REPEATS)], [0])
        for _ in range(10):
            graph.replay()
        sampler.close(admission.sequence)
        assert tokens.item() == 90
