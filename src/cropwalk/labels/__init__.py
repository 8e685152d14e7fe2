"""Labels in: one module for each format, data sets and their splits."""
