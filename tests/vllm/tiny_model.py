"""A model with random weights and a token for each byte. The real engine runs it in moments."""

import tokenizers
import torch
import transformers

THOUGHT_MARKERS = ["<think>", "</think>"]


LAYERS = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
LAYERS |= {"num_attention_heads": 2, "initializer_range": 0.3}
IMAGE_SIZE, PATCH_SIZE = 16, 8


def make_tokenizer():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    ids = {piece: token for token, piece in enumerate(alphabet)}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(ids, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>")
    tokenizer.add_tokens([*THOUGHT_MARKERS, "<image>"])
    return tokenizer


def text_config(tokenizer):
    """Its vocabulary is wider than the tokenizer's, as many are."""
    ends = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id}
    return transformers.LlamaConfig(vocab_size=288, max_position_embeddings=128, **LAYERS, **ends)


def save(folder, layers=1):
    tokenizer = make_tokenizer()
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    config = text_config(tokenizer)
    config.num_hidden_layers = layers
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return str(folder)


def save_with_vision(folder):
    tokenizer = make_tokenizer()
    images = transformers.CLIPImageProcessor(
        size={"shortest_edge": IMAGE_SIZE}, crop_size=IMAGE_SIZE
    )
    transformers.LlavaProcessor(
        images,
        tokenizer,
        patch_size=PATCH_SIZE,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
    ).save_pretrained(folder)
    config = transformers.LlavaConfig(
        text_config=text_config(tokenizer),
        vision_config=transformers.CLIPVisionConfig(
            image_size=IMAGE_SIZE, patch_size=PATCH_SIZE, hidden_act="silu", **LAYERS
        ),
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
        vision_feature_layer=-1,
    )
    torch.manual_seed(0)
    model = transformers.LlavaForConditionalGeneration(config)
    # vLLM knows the names that the weights had in earlier releases of transformers.
    weights = {
        k.replace("_tower.", "_tower.vision_model."): v for k, v in model.state_dict().items()
    }
    model.save_pretrained(folder, state_dict=weights)
    return str(folder)
