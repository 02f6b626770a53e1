"""The embedded stack: a private Redis, the supervisor and the demo site."""
