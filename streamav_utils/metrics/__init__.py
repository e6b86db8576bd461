"""Pure scoring functions, one module per family, and the table that defines every metric."""
