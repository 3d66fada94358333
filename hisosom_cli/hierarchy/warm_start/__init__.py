"""`train.start`: go on from an earlier model instead of starting afresh. The paper has no such."""
