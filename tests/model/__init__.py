"""A model of the design, and a state machine that holds the engine to it."""
