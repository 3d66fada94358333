"""The training commands. Each checks what is current, calls one stage, and writes its result."""
