"""The three kinds of handler, and the registry of those that the operator set up."""
