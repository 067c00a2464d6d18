"""The binding of `Sampler`, with NumPy alone. The C++ tests cover the sampling itself."""

import json
import os
import pickle
import select
import threading
import weakref
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

import tombola

V = 100
WORDS = (V + 31) // 32
GREEDY = {"temperature": 0}
HISTORY = {"seed": 7, "repetition_penalty": 1.5, "dry_multiplier": 1.0}


def noise(rows: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng(seed).normal(0, 2, (rows, V)).astype(np.float32)


def peaks(*tokens: int) -> NDArray[np.float32]:
    return 50 * np.eye(V, dtype=np.float32)[list(tokens)]


def allowing(*tokens: int) -> NDArray[np.int32]:
    mask = np.zeros((len(tokens), WORDS), np.uint32)
    for row, token in enumerate(tokens):
        mask[row, token // 32] = 1 << token % 32
    return mask.view(np.int32)


def decode(sampler: tombola.Sampler, sequence: int, steps: range) -> list[int | None]:
    return [sampler.sample(noise(1, step), [sequence]).check()[0].token for step in steps]


@pytest.fixture
def sampler() -> tombola.Sampler:
    return tombola.Sampler(V)


def greedy(sampler: tombola.Sampler, count: int) -> list[int]:
    return [sampler.open(GREEDY).sequence for _ in range(count)]


@pytest.mark.parametrize(
    "logits",
    [
        noise(3),
        noise(3).astype(np.float16),
        noise(6)[::2],
        noise(3)[::-1],
        np.broadcast_to(noise(1), (3, V)),
        np.hstack([noise(3), np.full((3, 5), 99, np.float32)]),
    ],
    ids=["f32", "f16", "strided", "reversed", "broadcast", "padded"],
)
def test_any_layout_of_rows(sampler: tombola.Sampler, logits: NDArray[Any]) -> None:
    sequences = greedy(sampler, 3)
    events = sampler.sample(logits, np.array(sequences))
    assert events.tokens.tolist() == logits[:, :V].argmax(1).tolist()
    assert events.sequences.tolist() == sequences
    assert [event.token for event in events] == events.tokens.tolist()
    assert events[-1] == events[1:][1]


def test_dicts_and_json_are_the_same_request(sampler: tombola.Sampler) -> None:
    rich = {"seed": np.uint64(2**64 - 2), "top_k": np.int32(9), "logit_bias": {3: -np.inf, 4: 2.0}}
    text = json.dumps({"seed": 2**64 - 2, "top_k": 9, "logit_bias": {"3": False, "4": 2}})
    admissions = [sampler.open(params) for params in (rich, text, text.encode())]
    assert {admission.seed for admission in admissions} == {2**64 - 2}
    assert len({tuple(decode(sampler, each.sequence, range(20))) for each in admissions}) == 1
    with pytest.warns(UserWarning, match="temprature"):
        assert "temprature" in sampler.open({"temprature": 0}).warnings[0]
    assert "top_q" in sampler.open('{"messages": [], "top_q": 1}').warnings[0]


@pytest.mark.parametrize(
    ("field", "arguments"),
    [
        ("top_p", {"params": {"top_p": 2}}),
        ("temperature", {"params": {"temperature": float("nan")}}),
        ("params", {"params": {"top_k": object()}}),
        ("output", {"output": [V]}),
        ("prompt", {"prompt": [2**32]}),
        ("prompt", {"prompt": [1.5]}),
        ("prompt", {"prompt": "text"}),
        ("prompt", {"prompt": [[1], [2, 3]]}),
    ],
)
def test_a_bad_request_names_its_field(
    sampler: tombola.Sampler, field: str, arguments: dict[str, Any]
) -> None:
    with pytest.raises(tombola.InvalidArgumentError, match=f"^{field}"):
        sampler.open(**arguments)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("logits", None),
        ("logits", [[0.0] * V] * 2),
        ("logits", noise(2).astype(np.float64)),
        ("logits", noise(2)[:, 1:]),
        ("logits", np.asfortranarray(noise(2))),
        ("logits", noise(2)[None]),
        ("logits", noise(3)),
        ("index", [0, 2]),
        ("index", [0]),
        ("mask", allowing(1)),
        ("mask", allowing(1, 2).astype(np.int64)),
        ("mask", allowing(1, 2, 3)[::2]),
        ("probabilities", noise(1)),
        ("probabilities", np.broadcast_to(noise(2), (2, V))),
        ("drafts", [[1]]),
        ("draft_probabilities", noise(1)),
        ("device_tokens", np.zeros(2, np.int32)),
        ("launch_graph", print),
    ],
)
def test_a_bad_step_is_refused(sampler: tombola.Sampler, field: str, value: Any) -> None:
    sequences = greedy(sampler, 2)
    step: dict[str, Any] = {"logits": noise(2), "sequences": sequences, field: value}
    for call in (sampler.sample, sampler.post):
        with pytest.raises(ValueError, match=f"^{field}: "):
            call(**step)
    assert not sampler.receive()
    assert sampler.sample(peaks(4, 5), sequences).tokens.tolist() == [4, 5]


def test_a_rows_failure_is_in_its_event(sampler: tombola.Sampler) -> None:
    logits = peaks(1, 2, 3)
    logits[0, 9] = np.nan
    events = sampler.sample(logits, [*greedy(sampler, 2), 10**15])
    assert events.tokens.tolist() == [-1, 2, -1]
    assert events.finished.tolist() == [True, False, True]
    assert isinstance(events[2].error, tombola.NotFoundError)
    with pytest.raises(tombola.Error) as raised:
        events.check()
    assert pickle.loads(pickle.dumps(raised.value)).code == "bad_logits"


def test_a_full_sampler_is_busy() -> None:
    sampler = tombola.Sampler(V, max_sequences=1)
    sequence = sampler.open().sequence
    with pytest.raises(tombola.BusyError):
        sampler.open()
    sampler.close(sequence)
    with pytest.raises(LookupError):
        sampler.close(sequence)
    assert sampler.open().sequence != sequence


def test_posted_arrays_live_until_their_events_are_received(sampler: tombola.Sampler) -> None:
    sequences = greedy(sampler, 2)
    logits, mask = noise(2), allowing(31, 99)
    watched: list[weakref.ref[Any]] = [weakref.ref(logits), weakref.ref(mask)]
    poller = select.poll()
    poller.register(sampler, select.POLLIN)
    sampler.post(logits, sequences, mask=mask)
    del logits, mask
    assert poller.poll(10_000)
    assert all(array() is not None for array in watched)
    tokens: dict[int, int | None] = {}
    while events := sampler.receive():
        tokens |= {event.sequence: event.token for event in events}
    assert tokens == dict(zip(sequences, [31, 99], strict=True))
    assert all(array() is None for array in watched)


def test_loans_end_with_a_closed_sequence_and_with_the_sampler() -> None:
    sampler = tombola.Sampler(V)
    first, second = greedy(sampler, 2)
    rows = [noise(1) for _ in range(3)]
    watched = [weakref.ref(row) for row in rows]
    sampler.post(rows.pop(), [first])
    sampler.close(first)
    sampler.post(rows.pop(), [first])
    codes = []
    while events := sampler.receive():
        codes += [event.error.code for event in events if event.error]
    assert sorted(codes) == ["cancelled", "not_found"]
    sampler.post(rows.pop(), [second])
    assert [array() is None for array in watched] == [False, True, True]
    del sampler
    assert watched[0]() is None


def test_text_stops_and_logprobs() -> None:
    text = [b"%d " % token for token in range(V)]
    sampler = tombola.Sampler(tombola.Vocabulary(V, text, end_tokens=[9]))
    sequences = [sampler.open(GREEDY | extra).sequence for extra in ({"max_tokens": 1}, {})]
    events = sampler.sample(peaks(12, 9), sequences)
    assert [(event.text, event.finish) for event in events] == [("12 ", "length"), ("", "stop")]

    row = noise(1)[0]
    expected = row - np.log(np.exp(row).sum())
    best = row.argsort()[::-1]
    drawn = sampler.sample(row, sampler.open(GREEDY | {"logprobs": 2}).sequences)[0].logprobs
    assert drawn is not None
    assert dict(drawn.top) == pytest.approx({each: expected[each] for each in best[:2]}, abs=1e-5)
    scored = sampler.score(row, [best[4]])[0].logprobs
    assert scored is not None
    assert scored.logprob == pytest.approx(expected[best[4]], abs=1e-5)
    assert scored.rank == 5


def test_every_way_to_continue_gives_the_same_tokens(sampler: tombola.Sampler) -> None:
    params = HISTORY | {"mirostat": 2}
    sequence = sampler.open(params, [1, 2]).sequence
    start = [sampler.sample(noise(1, step), [sequence])[0] for step in range(5)]
    output = [event.token or 0 for event in start]
    copies = [
        sampler.fork(sequence),
        sampler.open(params, [1, 2], output=output, steering=start[-1].steering).sequence,
        sampler.restore(bytearray(sampler.snapshot(sequence))).sequence,
    ]
    sibling = sampler.fork(sequence, sample=1)
    rest = decode(sampler, sequence, range(5, 25))
    sampler.roll_back(sequence, 20)
    for each in [sequence, *copies]:
        assert decode(sampler, each, range(5, 25)) == rest
    assert decode(sampler, sibling, range(5, 25)) != rest
    with pytest.raises(ValueError, match="snapshot"):
        sampler.restore(sampler.snapshot(sequence)[:-1])


def test_edits_follow_commits_and_not_mere_draws(sampler: tombola.Sampler) -> None:
    sequence = sampler.open({"frequency_penalty": 1}).sequence
    assert sampler.sample(peaks(3), [sequence], commit=False)[0].token == 3
    events = sampler.commit([sequence] * 3, [5, V, 5])
    assert events.tokens.tolist() == [5, -1, 5]
    assert isinstance(events[1].error, tombola.InvalidArgumentError)
    logits = np.zeros((2, V), np.float32)
    sampler.edit_in_place(logits, [sequence], index=[1], mask=~allowing(7))
    assert {tuple(at): logits[tuple(at)] for at in np.argwhere(logits)} == {
        (1, 5): -2,
        (1, 7): -np.inf,
    }
    logits.flags.writeable = False
    with pytest.raises(ValueError, match=r"^logits: must be a writable"):
        sampler.edit_in_place(logits[0], [sequence])


def test_drafts_take_their_own_rows_masks_and_probabilities(sampler: tombola.Sampler) -> None:
    sequences = greedy(sampler, 3)
    probabilities = np.zeros((7, V), np.float32)
    events = sampler.sample(
        noise(7),
        sequences,
        drafts=[[10, 11], [], [14, 99]],
        mask=allowing(*range(10, 17)),
        probabilities=probabilities,
        draft_probabilities=peaks(10, 11, 14, 99) / 50,
    ).check()
    assert events.tokens.tolist() == probabilities.argmax(1)[:6].tolist() == [*range(10, 16)]
    assert [event.last for event in events] == [False, False, True, True, False, True]


def test_a_proposal_and_a_second_attempt_have_other_random_numbers(
    sampler: tombola.Sampler,
) -> None:
    sequences = sampler.open({"seed": 1, "n": 20}).sequences
    plain, again, proposed = (
        sampler.sample(noise(1), sequences, index=[0] * 20, commit=False, proposal=proposal)
        for proposal in (False, False, True)
    )
    assert plain.tokens.tolist() == again.tokens.tolist() != proposed.tokens.tolist()
    second = sampler.sample(noise(1), sequences, index=[0] * 20, commit=False, attempt=1)
    assert second.tokens.tolist() not in (plain.tokens.tolist(), proposed.tokens.tolist())


def test_beams(sampler: tombola.Sampler) -> None:
    beams = sampler.open({"beam_width": 2, "n": 2, "max_tokens": 2}).sequences
    row = np.log(peaks(4) / 100 + peaks(5) / 200 + 0.25 / V)
    assert [event.parent for event in sampler.sample(row, beams[:1])] == [None, beams[0]]
    best = sampler.sample(peaks(6, 7), beams)[0].hypotheses
    assert [(each.tokens, each.finish) for each in best] == [([4, 6], "length"), ([5, 7], "length")]


def test_a_second_thread_runs_during_a_step_and_is_refused() -> None:
    sampler = tombola.Sampler(100_000, runtime=tombola.Runtime(0))
    sequences = sampler.open({"n": 64}).sequences
    logits = np.broadcast_to(np.zeros(100_000, np.float32), (64, 100_000))
    refused = threading.Event()

    def step_until_refused() -> None:
        for _ in range(2_000):
            try:
                sampler.sample(logits, sequences).check()
            except tombola.BusyError:
                refused.set()
            if refused.is_set():
                return

    other = threading.Thread(target=step_until_refused)
    other.start()
    step_until_refused()
    other.join()
    assert refused.is_set()
    assert len(sampler.sample(logits, sequences).check()) == 64


def test_stats_and_traces() -> None:
    runtime = tombola.Runtime(1, trace_spans=100)
    sampler = tombola.Sampler(V, runtime=runtime)
    decode(sampler, sampler.open(HISTORY, [1, 2]).sequence, range(3))
    stats = runtime.stats()
    assert stats.keys() == tombola.Stats.__required_keys__
    assert (runtime.workers, stats["steps"], stats["live_sequences"]) == (1, 3, 1)
    assert stats["draw"]["count"] == sum(stats["draw"]["buckets"]) == 3
    assert "tombola_steps_total 3" in runtime.prometheus_text()
    assert json.loads(runtime.trace_json())["traceEvents"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_a_runtime_of_its_own() -> None:
    parents = tombola.Sampler(V)
    child = os.fork()
    if child == 0:
        try:
            with pytest.raises(tombola.Error, match="before fork"):
                greedy(parents, 1)
            sampler = tombola.Sampler(V)
            token = sampler.sample(peaks(42), greedy(sampler, 1)).tokens[0]
            os._exit(int(token) if sampler.runtime is not parents.runtime else 2)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 42
