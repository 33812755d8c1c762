"""One pass of an agent over prices: its audit, its figures, the verdict on them, and the report."""
