"""MATLAB files, from version 4 to version 7.3."""
