def rotary_embedding(*args, **kwargs):
    raise RuntimeError("SGLang called vLLM's kernel, which its torch_native path was not expected to use.")
