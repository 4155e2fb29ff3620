"""The `textbook` construction: Yang and Chiang's post-norm encoder, one proof step at a time."""

from .induction import simulate as simulate
from .pieces import Constraint as Constraint
from .pieces import apply as apply
from .pieces import boolean_pair as boolean_pair
from .pieces import constraint_feed_forward as constraint_feed_forward
from .pieces import count_pair as count_pair
from .pieces import counting_attention as counting_attention
from .pieces import gez as gez
from .simulation import Simulation as Simulation
from .simulation import parallel as parallel
from .simulation import simulates as simulates
