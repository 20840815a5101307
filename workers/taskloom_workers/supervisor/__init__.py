"""What starts, watches and ends those processes."""
