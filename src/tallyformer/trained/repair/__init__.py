"""`repair`: the least change to a trained model after which `verify` proves it right."""
