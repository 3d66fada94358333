"""The commands that draw."""

COMMANDS = ()
