"""Conditions for a child process, each a `preexec_fn`."""

import ctypes

_DROP_CAPABILITY, _OVERRIDE_PERMISSIONS = 24, 1  # PR_CAPBSET_DROP, CAP_DAC_OVERRIDE


def obey_permissions():
    """Make a read-only folder read-only for root too. Others have nothing to give up."""
    ctypes.CDLL(None).prctl(_DROP_CAPABILITY, _OVERRIDE_PERMISSIONS)
