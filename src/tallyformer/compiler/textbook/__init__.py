"""The `textbook` construction: Yang and Chiang's post-norm encoder, one proof step at a time."""

from tallyformer.compiler.textbook.induction import simulate
from tallyformer.compiler.textbook.pieces import (
    Constraint,
    apply,
    boolean_pair,
    constraint_feed_forward,
    count_pair,
    counting_attention,
    gez,
)
from tallyformer.compiler.textbook.simulation import Simulation, parallel, simulates

__all__ = [
    "Constraint",
    "Simulation",
    "apply",
    "boolean_pair",
    "constraint_feed_forward",
    "count_pair",
    "counting_attention",
    "gez",
    "parallel",
    "simulate",
    "simulates",
]
