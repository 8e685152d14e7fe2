"""Photos and rasters in: their pixels, their validity and their place on Earth."""
