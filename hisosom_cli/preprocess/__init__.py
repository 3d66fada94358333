"""From the user's columns to the scaled space: a list of transforms, and their fitting."""
