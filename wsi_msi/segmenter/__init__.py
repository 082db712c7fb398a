"""Tell tissue and marker from glass on a slide overview."""
