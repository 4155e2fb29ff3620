"""FOC[+;MOD] (Chiang, Cholak and Pillay, 2023), read as a program of modal depth 1."""
