"""The model types that take the tuned path, and what sets some of them apart."""

from typing import Any

# In these, tokens meet only through transformers' attention function. Each is tested against its own forward pass.
FAMILIES = {
    *("afmoe", "apertus", "arcee", "cohere", "cohere2", "cohere2_moe", "cwm", "deepseek_v2", "deepseek_v3", "dots1"),
    *("ernie4_5", "ernie4_5_moe", "exaone4", "exaone_moe", "flex_olmo", "gemma", "gemma2", "gemma3_text"),
    *("gemma3n_text", "gemma4_text", "gemma4_unified_text", "glm", "glm4", "glm4_moe", "glm4_moe_lite", "gpt2"),
    *("gpt_bigcode", "gpt_neox", "gpt_oss", "granite", "granite_swa", "granitemoe", "granitemoe_swa"),
    *("granitemoehybrid", "granitemoeshared", "helium", "hunyuan_v1_dense", "hunyuan_v1_moe", "hyperclovax", "jais2"),
    *("llama", "mellum", "minicpm3", "minimax_m2", "ministral", "ministral3", "mistral", "mixtral", "nanochat"),
    *("olmo", "olmo2", "olmo3", "olmoe", "opt", "persimmon", "phi", "phi3", "qwen2", "qwen3", "qwen3_moe"),
    *("seed_oss", "smollm3", "solar_open", "starcoder2", "vaultgemma", "youtu"),
}
# Their recurrent layers go on from their state when given several tokens. Others, such as Mamba 1, would start afresh.
BULK_HYBRIDS = {
    *("bamba", "falcon_h1", "granitemoehybrid", "lfm2", "lfm2_moe", "mamba2", "nemotron_h"),
    *("qwen3_5_moe_text", "qwen3_5_text", "qwen3_next"),
}


def is_tuned(config: Any) -> bool:
    """A model that also reads images counts as its text part."""
    text = config.get_text_config()
    # Granite 4 has one model type for models with Mamba layers and without.
    return text.model_type in FAMILIES and _has_only_attention(text)


def takes_int8(config: Any) -> bool:
    """Only torch's own linear layers are quantised, which experts, GPT-2's layers and quantised ones are not."""
    if getattr(config, "quantization_config", None) or config.model_type == "gpt2":
        return False
    return is_tuned(config) and is_dense(config)


def is_dense(config: Any) -> bool:
    experts = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")
    return not any(getattr(config.get_text_config(), name, None) for name in experts)


def takes_float16(config: Any) -> bool:
    """The excepted families have activations beyond its range."""
    return not config.model_type.startswith(("gemma2", "gemma3", "gemma4", "glm4"))


def continues_in_bulk(network: Any) -> bool:
    """Whether a model's ordinary forward pass can take several tokens at once after earlier ones."""
    text = network.config.get_text_config()
    return text.model_type in BULK_HYBRIDS or (not network._is_stateful and _has_only_attention(text))


def logit_scale(config: Any) -> float:
    """What the model multiplies the result of its output layer by."""
    text = config.get_text_config()
    if text.model_type.startswith(("granite", "minicpm3")):
        return 1 / text.logits_scaling
    if text.model_type.startswith("cohere"):
        return text.logit_scale
    return text.logits_scaling if text.model_type == "hyperclovax" else 1.0


def logit_softcap(config: Any) -> float | None:
    # Gemma 3 with images ignores the setting of its text part.
    return None if config.model_type == "gemma3" else getattr(config.get_text_config(), "final_logit_softcapping", None)


def _has_only_attention(config: Any) -> bool:
    return set(getattr(config, "layer_types", None) or ()) <= {"full_attention", "sliding_attention"}
