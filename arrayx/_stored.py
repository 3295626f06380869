"""What pickles name that is not public: reconstructors, and the classes of results and errors.

Stored pickles hold these names and the arguments, so neither may change. The definitions may move.
"""

from arrayx._api.extensions.torch_functions import TopK
from arrayx._api.interop.pickling import rebuild, rebuild_bfloat16, rebuild_meta
from arrayx._api.standard.data_types import FloatInfo, IntegerInfo
from arrayx._api.standard.inspection import Info
from arrayx._api.standard.sets import UniqueAllResult, UniqueCountsResult, UniqueInverseResult
from arrayx._base.sizes import size
from arrayx._base.stable_names import name_in
from arrayx._base.wording import TorchError, TorchLinAlgError
from arrayx._interop.report import DispatchReport, DispatchRow
from arrayx._kinds.tensor.ordering import ValuesAndIndices
from arrayx._kinds.tensor.products import SVD
from arrayx._kinds.tensor.reductions import MinAndMax
from arrayx._transforms.compiled.functions import Compiled, _around
from arrayx._xla.dimensions import algebra
from arrayx.linalg._decompositions import EigResult, QRResult, SVDResult
from arrayx.linalg._systems import SlogdetResult

name_in(__name__, {name: value for name, value in globals().items() if value is not name_in})
