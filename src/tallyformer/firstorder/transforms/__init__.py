"""From a formula to another with the same meaning, or to a Boolean circuit."""
