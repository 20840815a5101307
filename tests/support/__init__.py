"""What the tests share: real servers and processes, plans, and waiting on conditions."""
