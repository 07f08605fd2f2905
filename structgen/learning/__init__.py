"""Embeddings, search and the classifier: what solved and checked rows teach about the others."""
