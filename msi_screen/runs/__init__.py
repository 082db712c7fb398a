"""The run folder: what is stored in it, and the worklist that is derived from that."""
