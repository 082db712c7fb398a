"""From tumour and normal reads to an MSI call."""
