"""Clients of model servers. `client` and `http` are shared with SGLang, and `detect` finds a URL's dialect."""
