"""Several XLA devices as one: meshes, split arrays, and programs that span processes."""

from arrayx._base.stable_names import publish as _publish
from arrayx.sharding._arrays import from_local, local_shapes, shard
from arrayx.sharding._mesh import Mesh
from arrayx.sharding._processes import devices, initialize, process_count, process_index

__all__ = [
    "Mesh",
    "devices",
    "from_local",
    "initialize",
    "local_shapes",
    "process_count",
    "process_index",
    "shard",
]

_publish(__name__)
