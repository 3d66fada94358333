"""The machine that a call runs on: its cores and memory, and what each stage needs of them."""
