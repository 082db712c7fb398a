"""The experiments of Hu et al., on a user's own cases."""
