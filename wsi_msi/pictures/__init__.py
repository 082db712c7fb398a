"""Pictures of a scored slide, drawn from what is stored for it."""
