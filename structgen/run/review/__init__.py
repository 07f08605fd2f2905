"""The parts of an opened run: edits, the figures that follow from checks, scores, and checked rows as examples."""
