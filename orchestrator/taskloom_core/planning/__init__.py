"""Turns plans into stored tasks."""
