"""Calls on one path."""
