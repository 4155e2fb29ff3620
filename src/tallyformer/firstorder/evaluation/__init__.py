"""Evaluating formulas on words."""
