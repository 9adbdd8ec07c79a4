"""Making a process that a test started issue one system call, as if it had been taken over."""
import ctypes
import os
import platform
from unittest import SkipTest

from harness.needs import need_root

CALLS = {"getpid": 39, "socket": 41, "sendmsg": 46, "execve": 59, "openat": 257}
_PEEK, _STEP, _GET_REGISTERS, _SET_REGISTERS, _DETACH = 1, 9, 12, 13, 17
_SEIZE, _INTERRUPT = 0x4206, 0x4207
_RAX, _RDX, _RSI, _RDI, _ORIGINAL_RAX, _RIP = 10, 12, 13, 14, 15, 16
_SYSCALL_INSTRUCTION = 0x050F
_Registers = ctypes.c_uint64 * 27
_ptrace = ctypes.CDLL(None, use_errno=True).ptrace
_ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
_ptrace.restype = ctypes.c_long


def _stop_after_a_call(pid: int) -> "ctypes.Array[ctypes.c_uint64]":
    registers = _Registers()
    for _ in range(1000):
        assert _ptrace(_SEIZE, pid, None, None) == _ptrace(_INTERRUPT, pid, None, None) == 0
        os.waitpid(pid, 0)
        assert _ptrace(_GET_REGISTERS, pid, None, registers) == 0
        if _ptrace(_PEEK, pid, registers[_RIP] - 2, None) & 0xFFFF == _SYSCALL_INSTRUCTION:
            return registers
        _ptrace(_DETACH, pid, None, None)
    raise AssertionError("the process never waits")


def force_call(pid: int, name: str, first: int = 0, second: int = 0, third: int = 0) -> int:
    """Returns the signal that ended the process, or 0 where it goes on."""
    need_root()
    if platform.machine() != "x86_64":
        raise SkipTest("knows the registers of x86-64 alone")
    saved = _stop_after_a_call(pid)
    forced = _Registers(*saved)
    forced[_RIP] -= 2
    forced[_RAX], forced[_ORIGINAL_RAX] = CALLS[name], 2**64 - 1
    forced[_RDI], forced[_RSI], forced[_RDX] = first, second, third
    assert _ptrace(_SET_REGISTERS, pid, None, forced) == _ptrace(_STEP, pid, None, None) == 0
    _, status = os.waitpid(pid, 0)
    if os.WIFSIGNALED(status):
        return os.WTERMSIG(status)
    assert _ptrace(_SET_REGISTERS, pid, None, saved) == _ptrace(_DETACH, pid, None, None) == 0
    return 0
