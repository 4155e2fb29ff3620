"""The ground-truth circuit of a compiled model, for scoring interpretability methods."""
