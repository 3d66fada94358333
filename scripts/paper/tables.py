"""Markdown tables."""


def table(head, lines):
    print("\n".join("| " + " | ".join(line) + " |" for line in (head, ["---"] * len(head), *lines)))
    print(flush=True)
