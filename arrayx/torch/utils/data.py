"""`arrayx.data` under PyTorch's path, with a loader whose batches are arrays of `arrayx.torch`."""

import arrayx as _ax
from arrayx.torch import _names
from arrayx.torch.utils import _loading

_names.publish(__name__, _names.taken(_ax.data, " ".join(_ax.data.__all__)) | _names.defined_in(_loading))
_names.second_paths(__name__, "dataloader dataset sampler distributed")
