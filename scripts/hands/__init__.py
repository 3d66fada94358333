"""The parts of hand_experiment.py."""
