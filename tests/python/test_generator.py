"""The binding of `Generator`, with a model written in Python."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.typing import NDArray

import tombola

V = 50
PARAMS = {"max_tokens": 12, "repetition_penalty": 1.3, "seed": 3}


def row_after(tokens: list[int]) -> NDArray[np.float32]:
    return np.random.default_rng([len(tokens), *tokens]).normal(0, 2, V).astype(np.float32)


class Toy(tombola.Model):
    """A row depends on every token of its sequence."""

    def __init__(self, before_pass: Callable[[], object] = lambda: None) -> None:
        self.before_pass = before_pass
        self.caches: dict[int, list[int]] = defaultdict(list)
        self.threads: set[int] = set()

    def forward(self, chunks: list[tombola.Chunk]) -> NDArray[np.float32] | None:
        self.before_pass()
        self.threads.add(threading.get_ident())
        for chunk in chunks:
            assert chunk.position == len(self.caches[chunk.sequence])
            self.caches[chunk.sequence] += chunk.tokens
        rows = [row_after(self.caches[chunk.sequence]) for chunk in chunks if chunk.wants_logits]
        return np.stack(rows) if rows else None

    def release(self, sequence: int) -> None:
        self.caches.pop(sequence, None)


class ForkingToy(Toy):
    def fork(self, source: int, target: int) -> bool:
        self.caches[target] = list(self.caches[source])
        return True


def drain(generator: tombola.Generator, count: int) -> dict[int, list[tombola.Event]]:
    found = defaultdict(list)
    while count > 0:
        for event in generator.receive(10) or pytest.fail("no event came"):
            found[event.sequence].append(event)
            count -= event.finish is not None
    return found


def alone(prompt: list[int], sample: int) -> list[int]:
    sampler = tombola.Sampler(V)
    sequences = sampler.open(PARAMS, prompt, sample=sample).sequences
    tokens = list(prompt)
    for _ in range(12):
        tokens += sampler.sample(row_after(tokens), sequences).tokens.tolist()
    return tokens[len(prompt) :]


@pytest.mark.parametrize("kind", [Toy, ForkingToy])
def test_it_gives_a_samplers_tokens_on_the_callers_thread(kind: type[Toy]) -> None:
    model = kind()
    prompts = [[1, 2, 3], list(range(30))]
    with tombola.Generator(model, V, max_batch_tokens=8) as generator:
        admissions = [generator.submit(PARAMS | {"n": 2}, prompt) for prompt in prompts]
        found = drain(generator, 4)
    for prompt, admission in zip(prompts, admissions, strict=True):
        for sample, sequence in enumerate(admission.sequences):
            assert [event.token for event in found[sequence]] == alone(prompt, sample)
    assert model.threads == {threading.get_ident()}
    assert not model.caches
    with pytest.raises(tombola.Error, match="closed"):
        generator.submit(PARAMS, [1])


def test_an_image_token_reaches_only_a_model_that_takes_it():
    with tombola.Generator(Toy(), V) as generator, pytest.raises(tombola.Error, match="prompt"):
        generator.submit(PARAMS, [1, V + 5])
    with tombola.Generator(Toy(), V, prompt_placeholders=True) as generator:
        sequence = generator.submit(PARAMS, [1, V + 5]).sequence
        assert [event.token for event in drain(generator, 1)[sequence]] == alone([1, V + 5], 0)


def test_beams_need_fork() -> None:
    def search(model: Toy) -> tombola.Event:
        with tombola.Generator(model, V) as generator:
            first = generator.submit({"beam_width": 3, "n": 2, "max_tokens": 4}, [1]).sequence
            return drain(generator, 3)[first][-1]

    assert [len(each.tokens) for each in search(ForkingToy()).hypotheses] == [4, 4]
    assert "cannot fork" in str(search(Toy()).error)


def test_a_models_exception_ends_only_its_batch() -> None:
    model = Toy(lambda: 1 / 0)
    with tombola.Generator(model, V) as generator:
        sequence = generator.submit(PARAMS, [1]).sequence
        error = drain(generator, 1)[sequence][-1].error
        assert error is not None
        assert error.code == "host_error"
        assert "ZeroDivisionError" in str(error)

        model.before_pass = generator.receive
        sequence = generator.submit(PARAMS, [1]).sequence
        assert "BusyError" in str(drain(generator, 1)[sequence][-1].error)

        model.before_pass = lambda: None
        sequence = generator.submit(PARAMS, [1]).sequence
        assert [event.token for event in drain(generator, 1)[sequence]] == alone([1], 0)


class UnprintableError(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize("method", ["forward", "reserve", "fork", "release"])
@pytest.mark.parametrize(
    ("exception", "text"),
    [(OSError("cut \ud83d"), r"OSError: cut \ud83d"), (UnprintableError(), "UnprintableError")],
    ids=["surrogate", "unprintable"],
)
def test_an_exception_with_any_text_is_reported(method, exception, text):
    def fail(*_):
        setattr(model, method, getattr(Toy(), method))
        raise exception

    model = ForkingToy()
    setattr(model, method, fail)
    with tombola.Generator(model, V) as generator:
        if method == "release":
            generator.submit({"max_tokens": 1}, [1])
            with pytest.raises(type(exception)):
                drain(generator, 1)
        else:
            first = generator.submit({"beam_width": 2, "max_tokens": 2}, [1]).sequence
            assert text in str(drain(generator, 2)[first][-1].error)


def test_a_model_with_no_room_ends_a_sequence_as_busy() -> None:
    class Small(Toy):
        def reserve(self, sequence: int, length: int) -> bool:
            return length <= 5

    with tombola.Generator(Small(), V) as generator:
        sequence = generator.submit(PARAMS, [1]).sequence
        assert isinstance(drain(generator, 1)[sequence][-1].error, tombola.BusyError)


def test_an_exception_in_release_reaches_the_caller() -> None:
    class Faulty(Toy):
        def release(self, sequence: int) -> None:
            raise KeyError(sequence)

    with tombola.Generator(Faulty(), V) as generator:
        sequence = generator.submit({"max_tokens": 1}, [1]).sequence
        with pytest.raises(KeyError):
            drain(generator, 1)
        assert drain(generator, 1)[sequence][-1].finish == "length"


def test_ctrl_c_ends_a_wait_and_a_pass_and_loses_no_event() -> None:
    model = Toy(lambda: signal.raise_signal(signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with tombola.Generator(model, V) as generator:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            generator.receive()
        sequence = generator.submit(PARAMS, [1]).sequence
        with pytest.raises(KeyboardInterrupt):
            generator.receive()
        assert drain(generator, 1)[sequence][-1].finish == "error"
    signal.signal(signal.SIGINT, previous)


def test_other_threads_submit_and_cancel() -> None:
    with tombola.Generator(Toy(), V) as generator:
        threading.Timer(0.05, generator.submit, ({}, [1])).start()
        sequence = generator.receive(10)[0].sequence
        threading.Timer(0.01, generator.cancel, (sequence,)).start()
        error = drain(generator, 1)[sequence][-1].error
        assert error is not None
        assert error.code == "cancelled"


@pytest.mark.parametrize("busy", [False, True], ids=["idle", "in a pass"])
def test_close_ends_another_threads_receive(busy):
    started = threading.Event()
    model = Toy(lambda: (started.set(), time.sleep(0.02)))
    generator = tombola.Generator(model, V)
    generator.submit({} if busy else {"max_tokens": 1}, [1])

    def serve():
        while True:
            generator.receive()

    with ThreadPoolExecutor() as pool:
        server = pool.submit(serve)
        assert started.wait(60)
        time.sleep(0.1)
        generator.close()
        assert not model.caches
        assert server.exception(60).code == "cancelled"


def test_a_model_may_close_its_generator():
    model = Toy()
    generator = tombola.Generator(model, V)
    model.before_pass = generator.close
    generator.submit({}, [1])
    with pytest.raises(tombola.Error, match="closed"):
        drain(generator, 1)
    assert model.threads
    assert not model.caches


def test_a_model_that_holds_its_generator_is_freed() -> None:
    model = Toy()
    generator = tombola.Generator(model, V)
    generator.submit({}, [1])
    generator.receive(10)
    model.before_pass = generator.fileno
    caches, watched = model.caches, weakref.ref(model)
    del model, generator
    gc.collect()
    assert watched() is None
    assert not caches


@pytest.mark.parametrize("work", ["serve", "step"])
def test_the_interpreter_exits_quietly_under_a_daemon_thread(work: str) -> None:
    script = f"""
import threading, numpy, tombola
class Flat(tombola.Model):
    forward = lambda self, chunks: numpy.zeros(100_000, "float32")
    release = lambda self, sequence: None
def serve():
    generator = tombola.Generator(Flat(), 100_000)
    generator.submit({{}}, [1])
    while generator.receive():
        started.set()
def step():
    sampler = tombola.Sampler(100_000)
    sequences = sampler.open().sequences
    while sampler.sample(Flat().forward([]), sequences):
        started.set()
started = threading.Event()
for _ in range(4):
    threading.Thread(target={work}, daemon=True).start()
assert started.wait(60)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")
