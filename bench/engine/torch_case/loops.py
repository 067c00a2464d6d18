"""The same decode loop round four ways to pick tokens."""

import ctypes
import os
from abc import ABC, abstractmethod

import torch
from decoder import Decoder, Pass

import tombola

TEMPERATURE = 0.8
TOP_K = 40
TOP_P = 0.95
REPETITION = 1.1
FREQUENCY = 0.1
PRESENCE = 0.1
#: No loop takes more steps than this.
MAX_STEPS = 256


def require(holds: object, failure: str) -> None:
    if not holds:
        raise RuntimeError(failure)


class Loop(ABC):
    name: str
    token_type = torch.int32

    def __init__(self, decoder: Decoder, history: torch.Tensor) -> None:
        self.history = history
        self.model = Pass(decoder, history[:, -1].to(self.token_type).contiguous().clone())

    @abstractmethod
    def step(self) -> None:
        """Picks tokens from the last logits, and queues the next pass."""

    def check(self) -> None:
        """Penalties only lower a logit, so no pick is below the k-th best unpenalised one."""
        logits = self.model.logits.float()
        self.step()
        floor = logits.scatter(1, self.history, -torch.inf).topk(TOP_K).values[:, -1:]
        picked = logits.gather(1, self.model.tokens.long()[:, None])
        require((picked >= floor).all(), f"{self.name} picked a token outside the top k")


class Argmax(Loop):
    """It never waits for the device, and the host never sees a token."""

    name = "a bare argmax"
    token_type = torch.int64

    def step(self) -> None:
        torch.argmax(self.model.logits, dim=1, out=self.model.tokens)
        self.model.run()


class Tombola(Loop):
    name = "Tombola"

    def __init__(self, decoder: Decoder, history: torch.Tensor) -> None:
        super().__init__(decoder, history)
        self.sampler = tombola.Sampler(
            decoder.shape.vocabulary,
            max_sequences=2 * len(history),
            cuda_device=history.device.index,
        )
        self.sequences = self.open()
        self.received: list[tombola.Events] = []

    def open(self) -> list[int]:
        params = {
            "temperature": TEMPERATURE,
            "top_k": TOP_K,
            "top_p": TOP_P,
            "repetition_penalty": REPETITION,
            "frequency_penalty": FREQUENCY,
            "presence_penalty": PRESENCE,
            "repeat_last_n": -1,
            "dry_multiplier": 0.8,
        }
        return [
            self.sampler.open(params | {"seed": 1000 + row}, prompt).sequence
            for row, prompt in enumerate(self.history.cpu().numpy())
        ]

    def step(self) -> None:
        model = self.model
        if not model.tokens.is_cuda:
            events = self.sampler.sample(model.logits, self.sequences).check()
            model.tokens.copy_(torch.from_numpy(events.tokens))
            self.received = [events]
            model.run()
            return
        self.sampler.post(model.logits, self.sequences, device_tokens=model.tokens)
        model.run()
        self.received = []
        while events := self.sampler.receive():
            self.received.append(events.check())

    def check(self) -> None:
        """The host and the model must both get the tokens that the CPU draws."""
        twins = self.open()
        for turn in range(3):
            expected = self.sampler.sample(self.model.logits.cpu(), twins).check().tokens.tolist()
            if turn == 0:
                super().check()
            else:
                self.step()
            told = {event.sequence: event.token for events in self.received for event in events}
            require([told[each] for each in self.sequences] == expected, "events differ from CPU")
            require(self.model.tokens.tolist() == expected, "device tokens differ from the CPU's")
        for twin in twins:
            self.sampler.close(twin)


class Transformers(Loop):
    name = "transformers' processors (no DRY, frequency or presence penalty; one seed)"
    token_type = torch.int64

    def __init__(self, decoder: Decoder, history: torch.Tensor) -> None:
        from transformers.generation import logits_process

        super().__init__(decoder, history)
        self.ids = history
        self.processors = [
            logits_process.RepetitionPenaltyLogitsProcessor(REPETITION),
            logits_process.TemperatureLogitsWarper(TEMPERATURE),
            logits_process.TopKLogitsWarper(TOP_K),
            logits_process.TopPLogitsWarper(TOP_P),
        ]

    def step(self) -> None:
        scores = self.model.logits.float()
        for processor in self.processors:
            scores = processor(self.ids, scores)
        tokens = torch.multinomial(scores.softmax(-1), 1)
        self.ids = torch.cat([self.ids, tokens], 1)
        self.model.tokens.copy_(tokens[:, 0])
        self.model.run()


class FlashInfer(Loop):
    """The penalties keep their counts between steps, and touch only the tokens of the history."""

    def __init__(self, decoder: Decoder, history: torch.Tensor) -> None:
        path = os.environ.get("TOMBOLA_FLASHINFER_LIBRARY", "")
        require(path, "FlashInfer is absent: TOMBOLA_FLASHINFER_LIBRARY is not set")
        self.library = ctypes.CDLL(path)
        self.library.flashinfer_version.restype = ctypes.c_char_p
        self.library.flashinfer_draw.argtypes = [
            ctypes.c_void_p,
            *[ctypes.c_int] * 4,
            ctypes.c_uint64,
            ctypes.POINTER(ctypes.c_void_p),
            ctypes.c_void_p,
        ]
        version = self.library.flashinfer_version().decode()
        self.name = f"FlashInfer {version} with torch penalties (no DRY; one seed)"
        super().__init__(decoder, history)

        batch, self.length = history.shape
        vocabulary = decoder.shape.vocabulary
        # The room for new tokens repeats an old one, whose logit is then written more than once.
        self.ids = torch.cat([history, history[:, :1].expand(-1, MAX_STEPS)], 1)
        self.counts = torch.zeros(batch, vocabulary, device=history.device)
        self.ones = torch.ones(history.shape, device=history.device)
        self.counts.scatter_add_(1, history, self.ones)
        # These sizes win in the gpu suite.
        self.cluster = 8 if batch <= 8 else 2 if batch <= 64 else 1

        def words(count: int) -> torch.Tensor:
            return torch.zeros(batch, count, dtype=torch.int32, device=history.device)

        slab = self.library.flashinfer_slab_length()
        self.buffers = [
            torch.full((batch,), TEMPERATURE, device=history.device),
            torch.full((batch,), TOP_P, device=history.device),
            *[words(count) for count in (64, 64, slab, slab, 1)],
            self.model.tokens,
            words(4 * vocabulary),
        ]
        addresses = [buffer.data_ptr() for buffer in self.buffers]
        self.addresses = (ctypes.c_void_p * len(addresses))(*addresses)

    def penalise(self) -> None:
        seen = self.model.logits.gather(1, self.ids)
        seen = torch.where(seen > 0, seen / REPETITION, seen * REPETITION)
        seen.sub_(self.counts.gather(1, self.ids), alpha=FREQUENCY).sub_(PRESENCE)
        self.model.logits.scatter_(1, self.ids, seen)

    def draw(self) -> None:
        logits = self.model.logits
        require(logits.is_cuda, "FlashInfer needs a GPU")
        error = self.library.flashinfer_draw(
            logits.data_ptr(),
            *logits.shape,
            TOP_K,
            self.cluster,
            self.length,
            self.addresses,
            torch.cuda.current_stream().cuda_stream,
        )
        require(error == 0, f"FlashInfer failed with CUDA error {error}")

    def step(self) -> None:
        self.penalise()
        self.draw()
        self.ids[:, self.length] = self.model.tokens
        self.counts.scatter_add_(1, self.ids[:, self.length, None], self.ones[:, :1])
        self.length += 1
        self.model.run()
