"""The transforms from the user's columns to the scaled space, and their fitting."""
