"""From a whole-slide image to an MSI score."""
