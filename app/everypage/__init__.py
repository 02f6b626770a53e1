"""A distributed web crawler that accounts for every page."""
