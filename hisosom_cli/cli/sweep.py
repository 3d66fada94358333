"""The command that runs many experiments."""

COMMANDS = ()
