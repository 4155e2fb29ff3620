"""From an automaton to a shallow program, or to the reason why there is none.

`driver` has `express`, which answers a `question` with an `expression`, in the words of `reasons`.
`machine` states what a program must answer. Three searches work on that, and `task` passes what
each finds through its check.

- `deciding`, with `stable` and `potentials`, tells whether any program can. `checker` checks a no.
- `lower_bounds` finds a depth that no program can go below, and `witnesses` does so for a language
  that has no automaton. `depth_checker` checks both.
- `shallowest` finds a program: by `building`, with `facts` and `greedy_cover`, or from
  `separators`. The `equivalence_oracle` tests each guess and has it proved.
"""
