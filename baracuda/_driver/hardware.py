"""Whether the machine has an NVIDIA GPU, which must be told even when its driver is missing or broken."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

from baracuda._driver.device import device_count

_DRIVER_FILES = (Path("/dev/nvidiactl"), Path("/usr/lib/wsl/lib/libcuda.so"))
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY_CONTROLLER = "0x10de", "0x03"


def has_gpu() -> bool:
    if device_count() or any(map(os.path.exists, _DRIVER_FILES)):
        return True
    if sys.platform == "win32":
        return shutil.which("nvidia-smi") is not None
    with contextlib.suppress(OSError):
        for card in _PCI_DEVICES.iterdir():
            vendor, kind = ((card / name).read_text() for name in ("vendor", "class"))
            if vendor.startswith(_NVIDIA) and kind.startswith(_DISPLAY_CONTROLLER):
                return True
    return False


def gpus_are_hidden() -> bool:
    """Whether the user has asked, in the usual way, that none be used."""
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1")
