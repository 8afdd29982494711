"""Surfaces: reading and writing a CUDA array from a kernel."""

from typing import Any, Self

from baracuda._driver.status import check
from baracuda.cuda._cuda_array import CudaArray
from baracuda.cuda._device import DeviceLike
from baracuda.cuda._passing import InUse, Opaque
from baracuda.cuda._texture import describe
from baracuda.errors import ArgumentError, ArgumentTypeError


class Surface(Opaque):
    """A ``cudaSurfaceObject_t``, which a kernel takes as an argument. It keeps its CUDA array alive.

    The array must have been made with ``surface=True``. In ``surf2Dwrite`` and its like, x counts bytes.
    """

    _c_type = "a cudaSurfaceObject_t"

    def __init__(self, array: CudaArray) -> None:
        if not isinstance(array, CudaArray):
            raise ArgumentTypeError(
                f"a surface is of a CudaArray, or of one level of a MipmappedArray, not of {type(array).__name__}"
            )
        if not array.surface:
            raise ArgumentError("a surface needs a CUDA array that was made with surface=True")
        self.device, context = array.device, array._activated().context
        handle = check(context.cuda.cuSurfObjectCreate(describe(context.cuda, array)), "making a surface")
        self._resource = InUse(context, handle, context.cuda.cuSurfObjectDestroy, parent=array._in_use())

    @classmethod
    def wrap(cls, raw: Any, device: DeviceLike = None, owner: object = None) -> Self:
        """Use a surface object made elsewhere. It is never destroyed here, and ``owner`` is kept alive.

        If the owner is its CUDA array, launches are ordered with the work on that.
        """
        return cls._borrow("CUsurfObject", "cuSurfObjectGetResourceDesc", raw, owner, device)
