"""Redis: keys, Lua scripts and their typed wrappers."""
