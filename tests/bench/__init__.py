"""Runs tracesym beside its peers on real binaries, and prints a table of ratios."""
