"""Ctrl-C, wherever in the package it lands, loses no event and repeats none."""

import random
import signal
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest

import tombola

pytestmark = pytest.mark.skipif(
    sys.version_info < (3, 11), reason="Python 3.10 may raise a signal as any function returns"
)

V = 50_000
ROWS = 8
STEPS = 150
LOGITS = np.random.default_rng(0).standard_normal((ROWS, V)).astype(np.float32)
PARAMS = {"top_p": 0.9, "seed": 1, "n": ROWS, "max_tokens": STEPS}


class CtrlC:
    """Raises `KeyboardInterrupt` from a timer, in the package's frames but not the model's."""

    def __init__(self):
        self.count = 0
        self.armed = False  # A signal may arrive after its timer has been stopped.

    def handle(self, number, frame):
        in_package = Path(frame.f_code.co_filename).parent == Path(tombola.__file__).parent
        callers = {each.f_code.co_name for each, _ in traceback.walk_stack(frame)}
        if self.armed and in_package and not callers & {"forward", "reserve", "fork", "release"}:
            self.count += 1
            raise KeyboardInterrupt

    def during(self, call, *arguments):
        self.armed = True
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 2e-4))
        try:
            events = call(*arguments)
        except KeyboardInterrupt:
            return None
        finally:
            self.armed = False
            signal.setitimer(signal.ITIMER_REAL, 0)
        return events


@pytest.fixture
def ctrl_c():
    source = CtrlC()
    previous = signal.signal(signal.SIGALRM, source.handle)
    yield source
    signal.signal(signal.SIGALRM, previous)
    assert source.count > 0


def assert_whole(events, sequences):
    sampler = tombola.Sampler(V)
    twins = sampler.open(PARAMS).sequences
    expected = np.array([sampler.sample(LOGITS, twins).tokens for _ in range(STEPS)]).T
    found = [[each.token for each in events if each.sequence == one] for one in sequences]
    assert found == expected.tolist()


def test_in_a_samplers_receive(ctrl_c):
    sampler = tombola.Sampler(V)
    sequences = sampler.open(PARAMS).sequences
    events = []
    for _ in range(STEPS):
        sampler.post(LOGITS, sequences)
        while (taken := ctrl_c.during(sampler.receive)) is None or taken:
            events += taken or []
    assert_whole(events, sequences)


def test_in_sample(ctrl_c):
    sampler = tombola.Sampler(V)
    sequences = sampler.open(PARAMS).sequences
    events = []
    while not (events and events[-1].finish):
        events += ctrl_c.during(sampler.sample, LOGITS, sequences) or sampler.receive()
    assert_whole(events, sequences)


def test_in_a_generators_receive(ctrl_c):
    class Model(tombola.Model):
        def forward(self, chunks):
            return LOGITS[[sequences.index(chunk.sequence) for chunk in chunks]]

        def release(self, sequence):
            pass

    events = []
    with tombola.Generator(Model(), V) as generator:
        sequences = generator.submit(PARAMS, [1]).sequences
        while sum(event.finish is not None for event in events) < ROWS:
            taken = ctrl_c.during(generator.receive, 10)
            assert taken is None or taken
            events += taken or []
    assert_whole(events, sequences)
