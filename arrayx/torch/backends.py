"""The switches of PyTorch's back ends. They can be set and change nothing: see `set_float32_matmul_precision`."""

from types import SimpleNamespace as _Switches

from arrayx.torch._absent import NO as _NO
from arrayx.torch._names import constant as _constant, submodule as _submodule

_ACCEPTED = _constant(None, "Accepted: arrayx has one implementation of attention.")

_submodule(
    __name__,
    "cudnn",
    "Switches that change nothing.",
    **dict.fromkeys(("benchmark", "deterministic", "allow_tf32"), False),
    enabled=True,
    conv=_Switches(fp32_precision="ieee"),
    is_available=_NO,
    version=_constant(None, "None: cuDNN is XLA's business."),
)
_submodule(
    __name__,
    "cuda",
    "Switches that change nothing.",
    matmul=_Switches(allow_tf32=False, fp32_precision="ieee"),
    is_built=_NO,
    **{f"enable_{kind}_sdp": _ACCEPTED for kind in ("flash", "mem_efficient", "math", "cudnn")},
)
for _name in ("mps", "mkl", "mkldnn"):
    _submodule(__name__, _name, "A back end that arrayx does not have.", is_available=_NO, is_built=_NO)
