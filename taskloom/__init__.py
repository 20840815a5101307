"""What people use: the command line and the web board."""
