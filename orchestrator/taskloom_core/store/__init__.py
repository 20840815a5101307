"""Redis: connecting to it, loading the Lua engine into it and calling that."""
