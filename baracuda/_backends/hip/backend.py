"""The HIP back end: the CUDA one, less what needs NVIDIA's libraries."""

from baracuda._backends.cuda.backend import CudaBackend
from baracuda._compiler.site import Kind, Site
from baracuda.errors import UnsupportedError

# The procedures that only launch our own kernels, and whose kernels ask no more of a warp than cuda_on_hip.h gives.
PROCEDURES = frozenset(
    {
        *("sort", "argsort", "search", "select", "partition", "argpartition"),
        *("reduce in order", "accumulate in order", "reduceat", "at in order"),
        *("join", "join rows", "permute", "convolve"),
        *("sparse tiling", "sparse product", "sparse search", "sampled product"),
        *("image histogram", "bilateral_filter", "canny ridges", "hysteresis"),
        *("max_pool", "max_pool_backward", "avg_pool", "ctc_walk"),
        *("grid_sample", "grid_sample_grid_gradient", "grid_sample_input_gradient"),
    }
)


class HipBackend(CudaBackend):
    def vet(self, site: Site) -> None:
        """Refuse, as it is recorded, what this back end cannot run."""
        if site.kind is Kind.CALL and site.op.name not in PROCEDURES:
            raise UnsupportedError(
                f"the hip back end has no {site.op.name!r}, which on a GPU is built on NVIDIA's libraries; use the "
                "CPU for it, with x.to_device('cpu')"
            )
