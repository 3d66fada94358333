"""A row's best nodes: exact, by the paper's beam or as distinct answers; and completion."""
