"""Small random checkpoints written by transformers, and transformers' logits for them."""

import functools

import numpy as np
import torch
import transformers

from oracles import FP8_SCHEMES, round_trip

# Below every test model's vocabulary size.
TOKEN_LIMIT = 250
VOCABULARY_PARTS = ["embed_tokens", "wte", "lm_head"]

transformers.logging.disable_progress_bar()


def llama(**settings):
    defaults = {
        "vocab_size": 256,
        "hidden_size": 128,
        "intermediate_size": 192,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 1024,
        "rms_norm_eps": 1e-2,  # Large enough to be missed.
        "tie_word_embeddings": False,
    }
    return transformers.LlamaConfig(**defaults | settings)


def gpt2(**settings):
    defaults = {
        "vocab_size": 251,
        "n_embd": 96,
        "n_layer": 2,
        "n_head": 3,
        "n_positions": 640,
        "layer_norm_epsilon": 1e-2,
        "bos_token_id": 0,
        "eos_token_id": 0,
    }
    return transformers.GPT2Config(**defaults | settings)


def save(config, folder, *, dtype=torch.float32, shard_size="1GB", seed=0):
    """Writes a model in which every weight matters: transformers' own start is nearly linear."""
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.ndim == 2:
                weight.normal_(0, _by_rows(name, weight).shape[1] ** -0.5)
            elif "time_mix" in name:
                weight.uniform_()
            elif "time_decay" in name:
                weight.normal_(-2, 1.5)
            else:
                weight.normal_(0 if name.endswith("bias") else 1, 0.25)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    return folder


@functools.lru_cache(maxsize=1)
def load(folder, scheme="q0f32"):
    """The checkpoint in f32, its matrices replaced by what `scheme` leaves of them."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model.requires_grad_(False)
    for name, weight in model.named_parameters():
        if weight.ndim == 2 and ".wpe." not in name:
            stays_f16 = scheme in FP8_SCHEMES and name.split(".")[-2] in VOCABULARY_PARTS
            for rows in _by_rows(name, weight).chunk(3 if ".c_attn." in name else 1):
                values = round_trip(rows.numpy(), "q0f16" if stays_f16 else scheme)
                rows.copy_(torch.from_numpy(values))
    return model


def logits(folder, tokens, scheme="q0f32"):
    return load(folder, scheme)(torch.tensor([tokens])).logits[0].numpy()


def random_tokens(count, seed=0):
    return np.random.default_rng(seed).integers(TOKEN_LIMIT, size=count).tolist()


def _by_rows(name, weight):
    """A view of shape [outputs, inputs]. GPT-2 stores its layers the other way round."""
    return weight.T if ".c_" in name else weight
