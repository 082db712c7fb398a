"""The orchestrator and its faces."""
