"""Languages as the analyses read them: regular expressions and automata."""
