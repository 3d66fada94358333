"""Hierarchical isometric self-organizing maps (Guan and Turk, 2007)."""

__version__ = "0.1.0"
