"""Reads that take more than one call: lists, results and handlers."""
