"""The experiments of Ziegler et al., on simulated pairs or on your own."""
