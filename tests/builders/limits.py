"""Conditions for a child process, each a `preexec_fn`."""

import ctypes
import signal

_DROP_CAPABILITY, _OVERRIDE_PERMISSIONS = 24, 1  # PR_CAPBSET_DROP, CAP_DAC_OVERRIDE


def obey_permissions():
    """Make a read-only folder read-only for root too. Others have nothing to give up."""
    ctypes.CDLL(None).prctl(_DROP_CAPABILITY, _OVERRIDE_PERMISSIONS)


def hear_ctrl_c():
    """A shell's background job ignores it, and so would the children of tests run as one."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
