"""NumPy arithmetic that training and prediction share."""
