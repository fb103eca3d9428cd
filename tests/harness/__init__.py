"""What system tests and benchmarks share: the built programs, run as users run them."""
