"""The whole flow on a generated cohort."""
