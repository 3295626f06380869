"""The layers and losses as plain functions."""

from arrayx.nn import functional as _shared
from arrayx.torch import _names
from arrayx.torch.nn import _activations, _images, _losses, _tables

_TABLE = _names.taken(_shared, " ".join(_shared.__all__))
for _module in (_activations, _images, _losses, _tables):
    _TABLE |= _names.defined_in(_module)
del _TABLE["as_loss"], _TABLE["with_reduction"]
for _name, _function in _TABLE.items():
    if _name.endswith(("loss", "entropy", "logits", "kl_div")):
        _TABLE[_name] = _losses.as_loss(
            _function, _name in ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss")
        )

_names.publish(__name__, _names.functions(__name__, _TABLE))
_names.publish(__name__, _names.lacking(__name__, "ctc_loss", "write its recursion with arrayx.scan"))
