"""The proof: verify, repair and the scheduled checks."""
