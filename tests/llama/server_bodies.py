"""The bodies that stock llama-server and ours are compared on."""

import json
from pathlib import Path
from typing import Any

Body = dict[str, Any]

# It repeats, so that penalties and DRY have work to do, and it leaves the next word open.
PROMPT = "The mill by the river. Ann: the old mill by the sea.\nThe mill by the"

# As SillyTavern, the OpenAI client and others send them. The C++ tests parse the same ones.
_clients = Path(__file__).parents[1] / "data/client-bodies.jsonl"
CLIENTS = [json.loads(line) for line in _clients.read_text(encoding="utf-8").splitlines()]

OPEN = {"top_k": 0, "top_p": 1, "min_p": 0}
DRY = {"dry_multiplier": 0.8, "dry_allowed_length": 1}

# Tombola runs these chains whole.
WHOLE: list[Body] = [
    {},
    OPEN | {"temperature": 1},
    OPEN | {"top_k": 5},
    OPEN | {"top_p": 0.6},
    OPEN | {"min_p": 0.02, "temperature": 1.7},
    OPEN | {"min_p": 0.9, "min_keep": 4},
    OPEN | {"typical_p": 0.4},
    OPEN | {"top_n_sigma": 1.5},
    {"xtc_probability": 1, "xtc_threshold": 0.05},
    {"dynatemp_range": 0.5, "dynatemp_exponent": 1.3},
    {"temperature": -1},
    {"dynatemp_range": -1, "top_k": -5, "top_p": 3, "min_p": -1},
    {"repeat_penalty": 1.4, "repeat_last_n": 9},
    {"repeat_penalty": 0.8, "repeat_last_n": 99, "frequency_penalty": 0.4, "presence_penalty": -1},
    {"repeat_penalty": 1.4, "repeat_last_n": 0},
    DRY,
    DRY | {"dry_penalty_last_n": 12},
    DRY | {"dry_base": 0, "dry_sequence_breakers": ["mill", "", "\n"]},
    {"logit_bias": [[" river", -3], [" sea", False], [2000, 2.5], [99999999, 1]]},
    {"logit_bias": {"2": 30}},
    {"logit_bias": {"2": 30}, "ignore_eos": True},
    {"mirostat": 1, "repeat_penalty": 1.5},
    {"mirostat": 2, "mirostat_tau": 3, "temperature": 1.2},
    {"adaptive_target": 0.2},
    {"adaptive_target": 0.2, "adaptive_decay": 0.99, "samplers": ["min_p", "adaptive_p"]},
    {"samplers": ["temperature", "top_p", "unknown", "top_k"], "temperature": 1.5},
    {"samplers": ["temperature", "top_k"], "top_k": 1},
    {"samplers": "mt", "seed": 4294967295},
    {"samplers": []},
    {"backend_sampling": True},
    {"grammar": 'root ::= " " [a-z]+ "."', "temperature": 0},
    {"grammar": 'root ::= [0-9] "," [0-9]', "temperature": 1.5},
    {"json_schema": {"type": "array", "items": {"type": "integer"}}, "temperature": 0},
]

# Here llama.cpp's own code runs the samplers named, ahead of Tombola.
PARTLY_STOCK: list[tuple[Body, str]] = [
    ({"samplers": ["top_k", "top_p", "infill"]}, "top-k, top-p, infill"),
    ({"samplers": ["top_k", "penalties", "temperature"], "repeat_penalty": 2}, "top-k"),
    (DRY | {"samplers": ["dry", "penalties", "top_k"], "repeat_penalty": 1.2}, "dry"),
    ({"samplers": ["temperature", "top_k", "temperature"]}, "temp-ext"),
    (DRY | {"dry_multiplier": -0.5}, "dry"),
    ({"mirostat": 2, "mirostat_eta": -0.1}, "temp, mirostat-v2"),
]

# Build 9222 takes these as they are, and newer ones refuse or correct them.
OUT_OF_RANGE: list[Body] = [
    {"repeat_penalty": 1.4, "repeat_last_n": -1},
    DRY | {"dry_penalty_last_n": -1},
    {"min_p": 1.5},
    {"top_p": -1},
]

# These are out of range too, and the `llama-server` dialect does not follow what build 9222 does.
NOT_IN_THE_DIALECT: list[Body] = [
    DRY | {"dry_allowed_length": 0},
    {"adaptive_target": 1.5, "adaptive_decay": 1, "samplers": ["min_p", "adaptive_p"]},
    {"min_keep": -1},
]

REFUSED: list[Body] = [
    {"repeat_last_n": -2},
    {"dry_sequence_breakers": []},
    {"json_schema": {"type": "no such type"}},
    {"n_cmpl": 99},
]
