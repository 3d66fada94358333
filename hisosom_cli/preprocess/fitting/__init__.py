"""Choosing and fitting the transforms: from a sample where that is as right, else from all rows."""
