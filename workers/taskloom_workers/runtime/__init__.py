"""What runs inside a process that runs handlers."""
