"""Making reads bundles: by training, or from the checkpoints of MiMSI."""
