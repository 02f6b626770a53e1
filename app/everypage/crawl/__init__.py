"""One URL's pipeline, and the feeder, leases and writer around it."""
