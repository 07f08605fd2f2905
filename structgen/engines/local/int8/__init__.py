"""Running a model on 8-bit integers, on x86 processors. Only this package needs Numba, which compiles its kernels."""

from structgen.engines.local.int8.attention import KernelStep
from structgen.engines.local.int8.check import check_kernels
from structgen.engines.local.int8.layers import Int8Linear, to_int8
from structgen.engines.local.int8.products import fastest_product

__all__ = ["Int8Linear", "KernelStep", "check_kernels", "fastest_product", "to_int8"]
