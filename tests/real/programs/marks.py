"""mip.h's stages, for Python programs."""

import contextlib
import ctypes


class Api(ctypes.Structure):
    _fields_ = [
        ("begin", ctypes.PYFUNCTYPE(None, ctypes.c_char_p)),
        *((name, ctypes.PYFUNCTYPE(None)) for name in ("end", "fail", "snapshot", "reset")),
    ]


api = Api.in_dll(ctypes.CDLL(None), "mip_api_1")


@contextlib.contextmanager
def stage(label):
    api.begin(label.encode())
    yield
    api.end()
