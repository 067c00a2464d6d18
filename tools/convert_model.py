"""Converts SmolLM2 or GPT-2 from Hugging Face's files to GGUF, with numpy alone."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from numpy.typing import NDArray

INPUT_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")

Json = dict[str, Any]
Tensor = NDArray[np.float32]
Tensors = Iterator[tuple[str, Tensor]]


def read_json(path: Path) -> Json:
    content: Json = json.loads(path.read_bytes())
    return content


def read_tensors(path: Path) -> Tensors:
    for name, tensor in sorted(safetensors.deserialize(path.read_bytes())):
        if tensor["dtype"] == "BF16":  # numpy has no such type. It is the top half of a float.
            values = (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4")
        else:
            stored = {"F16": "<f2", "F32": "<f4"}[tensor["dtype"]]
            values = np.frombuffer(tensor["data"], stored).astype("<f4")
        yield name, values.reshape(tensor["shape"])


def interleave_rotary_pairs(weight: Tensor, heads: int) -> Tensor:
    """transformers rotates dimension i of a head with i + d/2, and llama.cpp 2i with 2i + 1."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def describe_llama(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_tokenizer_pre("smollm")


def llama_tensors(tensors: Tensors, config: Json) -> Tensors:
    for name, tensor in tensors:
        if name.endswith("q_proj.weight"):
            yield name, interleave_rotary_pairs(tensor, config["num_attention_heads"])
        elif name.endswith("k_proj.weight"):
            yield name, interleave_rotary_pairs(tensor, config["num_key_value_heads"])
        else:
            yield name, tensor


def describe_gpt2(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    writer.add_tokenizer_pre("gpt-2")


def gpt2_tensors(tensors: Tensors) -> Tensors:
    """Drops the causal masks, and transposes the matrices that GPT-2 stores input-major."""
    for name, tensor in tensors:
        if not name.endswith((".attn.bias", ".attn.masked_bias")):
            yield name, tensor.T if name.startswith("h.") else tensor


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: Json) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    text = {token: piece for piece, token in tokenizer["model"]["vocab"].items()}
    text |= {added["id"]: added["content"] for added in tokenizer["added_tokens"]}
    special = {added["id"] for added in tokenizer["added_tokens"] if added["special"]}
    tokens = range(config["vocab_size"])
    merges = tokenizer["model"]["merges"]

    writer.add_tokenizer_model("gpt2")
    writer.add_token_list([text[token] for token in tokens])
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if template := read_json(folder / "tokenizer_config.json").get("chat_template"):
        writer.add_chat_template(template)


def convert(folder: Path, output: Path) -> None:
    config = read_json(folder / "config.json")
    tensors = read_tensors(folder / "model.safetensors")
    writer = gguf.GGUFWriter(output, config["model_type"])
    if config["model_type"] == "llama":
        architecture, layers = gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"]
        describe_llama(writer, config)
        tensors = llama_tensors(tensors, config)
    elif config["model_type"] == "gpt2":
        architecture, layers = gguf.MODEL_ARCH.GPT2, config["n_layer"]
        describe_gpt2(writer, config)
        tensors = gpt2_tensors(tensors)
    else:
        raise ValueError(f"cannot convert a model of type {config['model_type']}")
    writer.add_block_count(layers)
    # Eight bits run twice as fast as floats in conda-forge's llama.cpp, but change GPT-2's text.
    eight_bit = architecture == gguf.MODEL_ARCH.LLAMA
    writer.add_file_type(
        gguf.LlamaFileType.MOSTLY_Q8_0 if eight_bit else gguf.LlamaFileType.ALL_F32
    )
    add_tokenizer(writer, folder, config)

    names = gguf.get_tensor_name_map(architecture, layers)
    for name, tensor in tensors:
        gguf_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if gguf_name is None:
            raise ValueError(f"GGUF has no name for the tensor {name}")
        quantised = eight_bit and tensor.ndim == 2
        kind = gguf.GGMLQuantizationType.Q8_0 if quantised else gguf.GGMLQuantizationType.F32
        stored = gguf.quantize(np.ascontiguousarray(tensor), kind)
        writer.add_tensor(gguf_name, stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds " + ", ".join(INPUT_FILES))
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    convert(arguments.folder, arguments.output)


if __name__ == "__main__":
    main()
