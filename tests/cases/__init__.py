"""Builds hard binaries whose answers are known by construction, never from a symbolizer."""
