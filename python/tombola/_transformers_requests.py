"""Makes a request of each prompt of a `generate` call, from the config and the row's parameters."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tombola._errors import InvalidArgumentError
from tombola._parser import resolve
from tombola._request import Stages, stages_of
from tombola._sampler import Sampler

_NOT_FOR_A_ROW = {"n", "n_cmpl", "num_return_sequences", "beam_width", "num_beams"}
_NOT_FOR_A_ROW |= {"use_beam_search"}

_GREEDY = "seed has no effect: without do_sample the row is greedy"
_REPEATED = (
    "rows that repeat a prompt, its parameters and a seed draw the same tokens: give Sampling"
    " distinct=True for different ones, or distinct=False if that is meant"
)


class Requests:
    def __init__(
        self,
        params: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        distinct: bool | None,
        config: Any,
        input_ids: torch.Tensor,
        mask: torch.Tensor | None,
    ) -> None:
        self.config = config
        ids = input_ids.cpu()
        real = torch.ones_like(ids, dtype=torch.bool)
        if mask is not None and 0 < ids.shape[1] <= mask.shape[1]:
            real = mask[:, -ids.shape[1] :].cpu() != 0
        #: How many pad tokens begin each row. Padding is not history.
        self.padding = (real.cumsum(1) == 0).sum(1)
        rows = range(0, len(ids), config.num_return_sequences)
        self._prompts = [ids[row][real[row]].numpy() for row in rows]

        given = [params] * len(rows) if isinstance(params, Mapping) else params
        if len(given) != len(rows) or not all(isinstance(own, Mapping) for own in given):
            raise InvalidArgumentError(f"params: must be a dict, or a list of {len(rows)}")
        self._params = [{k: v for k, v in own.items() if v is not None} for own in given]
        self._distinct = distinct

        #: These have an entry for each row, once the requests are open.
        self.sequences: list[int] = []
        self.seeds: list[int] = []
        self.stages: list[Stages] = []

    def open(
        self, sampler: Sampler, size: int, shared: Mapping[str, Any], in_torch: Mapping[str, Any]
    ) -> None:
        """The config's settings are `shared`, but for those that PyTorch has already applied."""
        copies = self.config.num_return_sequences
        earlier: Counter[tuple[bytes, int]] = Counter()
        seen: set[tuple[bytes, str]] = set()
        for prompt, own in zip(self._prompts, self._params, strict=True):
            body = self._body(own, size, shared, in_torch)
            stages = stages_of(body, size)
            resolved = resolve(body)
            start = prompt.tobytes(), resolved["seed"]
            sample = earlier[start] if self._distinct else 0
            admission = sampler.open(body | {"n": copies}, prompt, sample=sample)
            earlier[start] += copies

            for message in admission.warnings:
                if message.partition(" ")[0] in own:
                    warnings.warn(message, stacklevel=2)
            whole = start[0], repr(resolved)
            if whole in seen and self._distinct is None and stages.temperature != 0:
                warnings.warn(_REPEATED, stacklevel=2)
            seen.add(whole)
            self.sequences += admission.sequences
            self.seeds += [admission.seed] * copies
            self.stages += [stages] * copies

    def _body(
        self, own: dict[str, Any], size: int, shared: Mapping[str, Any], in_torch: Mapping[str, Any]
    ) -> dict[str, Any]:
        for key in own.keys() & _NOT_FOR_A_ROW:
            raise InvalidArgumentError(f"{key}: generate returns one row for each")
        asked = stages_of(own, size)
        for key, value in in_torch.items():
            if _sets(own, key, value):
                raise InvalidArgumentError(
                    f"{key}: the generation config's value runs in PyTorch, ahead of a processor"
                    " that Tombola lacks, so it cannot be overridden"
                )
        body = {key: value for key, value in shared.items() if not _sets(own, key, value)}
        body |= {"profile": "hf"} | own
        seeded = resolve(own)["seed"] is not None
        # A row that sets a stage asks for sampling, and overrides `do_sample` as well.
        samples = asked.names or own.get("do_sample") or _sets(own, "temperature", 1)
        if not (samples or self.config.do_sample):
            body["temperature"] = 0
            if seeded and asked.temperature is not None:
                warnings.warn(_GREEDY, stacklevel=2)
        if not seeded:
            body["seed"] = int(torch.randint(1 << 62, ()))
        return body


def _sets(own: dict[str, Any], key: str, valid: float) -> bool:
    """A body sets a parameter, under whichever name, if two defaults for it give the same value."""
    if key in own or not own:
        return key in own
    other = valid + 1 if isinstance(valid, int) else valid / 2
    return bool(resolve(own, {key: valid})[key] == resolve(own, {key: other})[key])
