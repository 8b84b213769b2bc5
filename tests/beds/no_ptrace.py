"""`python no_ptrace.py COMMAND...` runs the command as on a machine whose staff have turned ptrace off."""

import ctypes
import errno
import os
import struct
import sys

COMMAND = [sys.executable, __file__]
_PTRACE = {"x86_64": 101, "aarch64": 117}
_LOAD, _IF_EQUAL, _RETURN, _ALLOW, _ERRNO = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000
_NO_NEW_PRIVS, _SET_SECCOMP, _FILTER = 38, 22, 2

if __name__ == "__main__":
    steps = [
        (_LOAD, 0, 0, 0),
        (_IF_EQUAL, 0, 1, _PTRACE[os.uname().machine]),
        (_RETURN, 0, 0, _ERRNO | errno.EPERM),
        (_RETURN, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_ulong(0)
    assert prctl(_NO_NEW_PRIVS, ctypes.c_ulong(1), zero, zero, zero) == 0
    assert (
        prctl(_SET_SECCOMP, ctypes.c_ulong(_FILTER), struct.pack("HP", len(steps), ctypes.addressof(code)))
        == 0
    )
    os.execvp(sys.argv[1], sys.argv[1:])
