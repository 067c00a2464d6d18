from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from tombola import _core
from tombola._arrays import Array, Integers, lend, stream_of
from tombola._events import Events
from tombola._inbox import Inbox
from tombola._request import Admission, Params, Vocabulary, admit, native_vocabulary
from tombola._runtime import Runtime, default_runtime


class Chunk(NamedTuple):
    """Consecutive tokens of a sequence: a piece of its prompt, or the token it drew last."""

    sequence: int
    #: Of the first token, counted from the start of the prompt.
    position: int
    tokens: list[int]
    #: For the last token.
    wants_logits: bool
    #: If set, `tokens` is empty, and the one token is at this index of `Model.device_tokens`.
    device_token: int | None


class Model(ABC):
    """The host's forward pass. It runs inside `Generator.receive`, on the caller's thread."""

    @abstractmethod
    def forward(self, chunks: list[Chunk]) -> Array | None:
        """Returns a row of logits for each chunk that wants one, or None if none does.

        An exception ends the sequences of these chunks, and no others.
        """

    @abstractmethod
    def release(self, sequence: int) -> None:
        """The sequence has ended: free its KV cache."""

    def reserve(self, sequence: int, length: int) -> bool:
        """Makes room for the sequence to grow to `length` tokens, or returns False."""
        return True

    def fork(self, source: int, target: int) -> bool:
        """Gives `target` a copy of the KV cache of `source`, and returns True. Beams need it."""
        return False

    def device_tokens(self, count: int) -> Array | None:
        """A CUDA model may lend `count` int32, so that a pass is queued before its tokens land."""
        return None


class _Driver:
    """The model as the extension calls it."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.release = model.release

    def forward(self, chunks: list[tuple[Any, ...]]) -> tuple[object, int]:
        logits = self._model.forward(list(map(Chunk._make, chunks)))
        return lend("logits", logits), stream_of(logits)

    def reserve(self, sequence: int, length: int) -> bool:
        return bool(self._model.reserve(sequence, length))

    def fork(self, source: int, target: int) -> bool:
        return bool(self._model.fork(source, target))

    def device_tokens(self, count: int) -> object:
        return lend("device_tokens", self._model.device_tokens(count), written=True)


class Generator:
    """Tombola's decode loop: continuous batches round a `Model`.

    `submit`, `cancel` and `close` are safe from any thread; one thread at a time may `receive`.
    """

    def __init__(
        self,
        model: Model,
        vocabulary: Vocabulary | int,
        *,
        runtime: Runtime | None = None,
        max_sequences: int = 256,
        max_batch_sequences: int = 64,
        max_batch_tokens: int = 512,
        max_context_tokens: int | None = None,
        cuda_device: int | None = None,
        prompt_placeholders: bool = False,
    ) -> None:
        """With `prompt_placeholders`, a prompt may hold an image's ids, outside the vocabulary."""
        self.runtime = runtime or default_runtime()
        self._driver = _Driver(model)
        self._inbox = Inbox()
        self._native = _core.Generator(
            self._driver,
            self.runtime._native,
            native_vocabulary(vocabulary),
            max_sequences,
            max_batch_sequences,
            max_batch_tokens,
            max_context_tokens,
            cuda_device,
            prompt_placeholders,
        )

    def submit(
        self,
        params: Params | None,
        prompt: Integers,
        *,
        output: Integers = (),
        sample: int = 0,
        steering: tuple[float, float] | None = None,
    ) -> Admission:
        """Each of its sequences gets exactly one event that has a `finish`."""
        return admit(self._native.submit, params, prompt, output, sample, steering)

    def cancel(self, sequence: int) -> None:
        self._native.cancel(sequence)

    def receive(self, timeout: float | None = None) -> Events:
        """Runs the model until there are events, or for about `timeout` seconds.

        Ctrl-C loses no event. Inside the model it ends that batch's sequences, and the next call
        gives their events.
        """
        return self._inbox.receive(self._native.receive, (self._driver,), timeout)

    def fileno(self) -> int:
        """Polls as readable when `receive(0)` has work."""
        return self._native.descriptor()

    def close(self) -> None:
        """Releases every sequence, once a pass in progress has ended. Unread events are lost.

        A thread that waits in `receive` gets an `Error` whose code is "cancelled".
        """
        self._native.close(self._driver)

    def __enter__(self) -> "Generator":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_native"):
            self.close()
