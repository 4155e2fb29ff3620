"""Proving a model right on every word of some lengths, or finding the shortest on which it fails.

The manual's page on verification has the argument, and lists the files that a proof rests on. The
searches make all the choices, and no choice can make a bound wrong.
"""
