"""Follows a workspace for waits, subscriptions and boards."""
