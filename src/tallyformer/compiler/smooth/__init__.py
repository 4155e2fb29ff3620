"""The `smooth` construction: weights of ordinary size, built and tested for one length."""
