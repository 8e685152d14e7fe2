"""Field trials: finding the plots, numbering them, and measuring each in every flight."""
