"""What each command does between its parsed options and its output."""
