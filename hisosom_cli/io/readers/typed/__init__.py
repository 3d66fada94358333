"""Formats that declare their own types, names and shapes, so that nothing is guessed."""
