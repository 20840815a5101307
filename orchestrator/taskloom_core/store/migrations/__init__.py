"""Brings a workspace that an earlier release stored up to the current format."""

from taskloom_core.store.migrations.runner import FORMAT, run

__all__ = ["FORMAT", "run"]
