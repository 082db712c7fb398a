"""The defaults of `evaluate`, apart from it so that `--help` can show them at once."""

SENSITIVITIES = (0.5, 0.7, 0.9, 0.95)  # Hu et al., figure 3
PREVALENCE = 0.023  # Hu et al., among consecutive prostate cancers of the temporal validation set
