"""A small model of each family, with every feature that the family has switched on."""

import copy

import transformers

SIZES = {
    "vocab_size": 256,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "pad_token_id": None,
}
HEADS = {"num_attention_heads": 4, "max_position_embeddings": 256}
# The epsilon is large enough to be missed.
DECODER = SIZES | HEADS | {"num_key_value_heads": 2, "rms_norm_eps": 1e-2}
# Shorter than a page, and no divisor of one.
WINDOW = 20
SHORT_CONTEXT = 40
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
GEMMA = DECODER | {"head_dim": 32, "sliding_window": WINDOW, "query_pre_attn_scalar": 200}
GEMMA3 = GEMMA | {
    "layer_types": ["sliding_attention", "full_attention"],
    "rope_parameters": {
        "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e5},
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
    },
}
NEOX = SIZES | HEADS | {"layer_norm_eps": 1e-2}


def longrope(pairs):
    return {
        "rope_type": "longrope",
        "short_factor": [1 + pair / 4 for pair in range(pairs)],
        "long_factor": [2.0 + pair for pair in range(pairs)],
    }


# The model type and the settings.
FAMILIES = {
    "mistral": ("mistral", DECODER | {"sliding_window": WINDOW, "head_dim": 24}),
    "qwen2": (
        "qwen2",
        DECODER
        | {"use_sliding_window": True, "sliding_window": WINDOW, "max_window_layers": 1}
        | {"rope_parameters": YARN, "tie_word_embeddings": True},
    ),
    "qwen3": ("qwen3", DECODER | {"head_dim": 32, "attention_bias": True}),
    "gemma2": ("gemma2", GEMMA | {"attn_logit_softcapping": 1.5, "final_logit_softcapping": 4.0}),
    "gemma3": ("gemma3_text", GEMMA3),
    "phi3": (
        "phi3",
        DECODER
        | {"sliding_window": 50, "original_max_position_embeddings": SHORT_CONTEXT}
        | {"rope_parameters": longrope(6) | {"partial_rotary_factor": 0.75}},
    ),
    "pythia": ("gpt_neox", NEOX),
    "redpajama": ("gpt_neox", NEOX | {"use_parallel_residual": False, "rotary_pct": 1.0}),
    "rwkv": (
        "rwkv",
        SIZES | {"num_hidden_layers": 3, "rescale_every": 2, "layer_norm_epsilon": 1e-1},
    ),
}


def configure(name, **changes):
    model_type, settings = FAMILIES[name]
    return transformers.AutoConfig.for_model(model_type, **copy.deepcopy(settings | changes))
