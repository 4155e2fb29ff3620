"""Models that someone else made: reading their weights, and testing what they do."""
