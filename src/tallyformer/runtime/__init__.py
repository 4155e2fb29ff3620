"""Running weights on words, in linear time wherever they allow it. Knows no logic."""
