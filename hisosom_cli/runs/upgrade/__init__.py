"""Run folders that release 0.1.0 made."""
