"""Pydantic model to regex."""
