"""Everything in the core that needs torch to learn or to compile a network."""
