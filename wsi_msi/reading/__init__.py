"""Stored pixels, by file format. `wsi_msi.slide` is the one way in."""
