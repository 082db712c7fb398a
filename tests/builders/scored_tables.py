"""Tables of scores, labels and clinical columns, shaped like the cohort of Hu et al."""

import numpy as np


def scored_rows(cases=1350, positives=31, shift=1.1, seed=0):
    """Rows whose scores are true probabilities. Gleason is higher among the positives."""
    rng = np.random.default_rng(seed)
    labels = np.arange(cases) < positives
    signal = rng.normal(size=cases) + shift * labels
    logits = shift * signal - shift**2 / 2 + np.log(positives / (cases - positives))
    patterns = ["3+4", "4+4", "4+5", "5+5"]
    columns = {
        "case_id": [f"C{case:06}" for case in range(cases)],
        "label": np.where(labels, "MSI-H", "MSS"),
        "score": 1 / (1 + np.exp(-logits)),
        "external": 1 / (1 + np.exp(-logits - rng.normal(0, 0.6, cases))),
        "gleason": np.where(
            labels,
            rng.choice(patterns, cases, p=[0.05, 0.15, 0.52, 0.28]),
            rng.choice(patterns, cases, p=[0.21, 0.2, 0.5, 0.09]),
        ),
        "procedure": rng.choice(
            ["Core needle biopsy", "Resection", ""], cases, p=[0.65, 0.3, 0.05]
        ),
        "scanner": rng.choice(["Aperio", "Philips"], cases, p=[0.7, 0.3]),
        "tissue_mm2": rng.lognormal(3, 1, cases).round(2),
        "tumor_percent": 10 * rng.integers(2, 10, cases),
    }
    values = (np.asarray(column).tolist() for column in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]
