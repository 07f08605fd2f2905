"""What the model reads: the template, the instructions and the examples."""
