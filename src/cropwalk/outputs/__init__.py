"""Tables, GIS files and reports."""
