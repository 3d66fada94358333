"""The parts of scripts/paper_tables.py."""
