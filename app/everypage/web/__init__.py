"""HTTP, the address guard and robots.txt."""
