"""What goes to and comes from the Lua engine."""
