"""Present profiles: as rankings, annotated source, flame graphs and files for other viewers."""
