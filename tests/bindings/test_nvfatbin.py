import ctypes
import re
from ctypes import POINTER, c_char_p, c_size_t, c_void_p

from baracuda.bindings import nvfatbin
from tests.bindings.headers import declared_prototype, header

C_TYPES = {
    "nvFatbinResult": ctypes.c_int,
    "nvFatbinHandle": c_void_p,
    "nvFatbinHandle*": POINTER(c_void_p),
    "void*": c_void_p,
    "char*": c_char_p,
    "char**": POINTER(c_char_p),
    "size_t": c_size_t,
    "size_t*": POINTER(c_size_t),
}


def test_prototypes_match_the_header():
    text = header("nvfatbin", "nvFatbin.h")
    text = re.sub(r"(nvFatbin\w+\()", r" THEAPI \1", text)  # where other headers have a calling convention
    for name, prototype in nvfatbin.PROTOTYPES.items():
        assert prototype == declared_prototype(text, name, C_TYPES), name
