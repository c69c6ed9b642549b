"""Calls on many files."""
