"""A worker as RQ's tools see it, and the entry point for a stock RQ worker."""
