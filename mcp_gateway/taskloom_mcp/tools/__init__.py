"""What every tool shares: its definition, arguments, replies and cancellation."""
