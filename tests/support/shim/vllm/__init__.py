"""Stands in for vLLM, which SGLang imports at start-up on a machine with no GPU."""
