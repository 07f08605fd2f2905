"""The tuned path on a GPU, NVIDIA's or Apple's. Starting an operation costs more there than most operations do."""
