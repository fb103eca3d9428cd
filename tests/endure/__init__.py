"""The long runs of scripts/endure. The system tests run each for a moment."""
