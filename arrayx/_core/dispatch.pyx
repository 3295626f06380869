"""The path of one primitive call: transforms, the user's hooks, a recording or the device, and then the tape."""

from numpy cimport ndarray

from arrayx._core.array cimport Alias, alias_of, in_memory, is_stale, wrap
from arrayx._core.kernels cimport Route, run_on_host
from arrayx._core.modes cimport Modes, Switch, current, is_recorded
from arrayx._core.taping cimport put_on_tape
from arrayx._host.layouts cimport Value
from arrayx._host.values cimport copied

from arrayx._base.devices import CPU, META
from arrayx._base.primitive import Forward, PrimitiveDef
from arrayx._base.traits import COMMITTED, DIALECT
from arrayx._base.wording import named
from arrayx._core import modes
from arrayx._core.modes import setting
from arrayx._core.payloads import moved, spec_of
from arrayx._core.tape import move_edge
from arrayx._core.tracers import Symbol, Tracer, set_dialect
from arrayx._ir.ops import op_for
from arrayx._core.lazy import recording
from arrayx._core.lazy.buffers import is_shared
from arrayx._core.lazy.graph import Abstract, Node, abstract, holding

cdef Switch switch = modes.switch
cdef object cpu = CPU, meta = META, tracer_type = Tracer, symbol_type = Symbol, node_type = Node
cdef int committed = COMMITTED


class Primitive(PrimitiveDef):
    """A primitive that can be called on arrays. It does no promotion and takes parameters by keyword."""

    def __post_init__(self):
        PrimitiveDef.__post_init__(self)
        self.route = Route(self)

    def __call__(self, *args, **params):
        return bind(self, args, params)

    def results_of(self, *args, **params):
        """Call a primitive that has several results."""
        return bind(self, args, params)


cpdef object bind(object prim, object args, dict params):
    """Apply a primitive. Returns an array, or a tuple of them if it has several results."""
    cdef ArrayState arg
    cdef int traits = 0
    cdef bint is_tracked = False, is_mixed = False, on_host = True
    device = None
    if not switch.fast:
        args = [live(arg) for arg in args]
    for given in args:
        arg = <ArrayState?>given
        if is_stale(arg):
            refresh(arg)
        is_mixed, device = is_mixed or (device is not None and arg.place is not device), arg.place
        on_host, is_tracked = on_host and in_memory(arg), is_tracked or arg._edge is not None
        traits |= arg._traits
    if is_mixed:
        device = common_device(prim.name, args)
        args = [brought(arg, device) for arg in args]
        on_host = on_host and not is_recorded(device)

    if on_host and switch.fast and not is_recorded(device):
        result = run_on_host(prim, args, params, device, True)
    else:
        level = top_level(args, prim)
        if level is not None:
            return at_level(level, prim, args, params, traits & DIALECT)
        result = at_bottom(prim, args, params, device)

    if prim is own_transfer:
        device = params["device"]
    if type(result) is list:
        out = tuple([wrap(data, traits, device) for data in result])
    else:
        out = wrap(result, traits, device)
    if is_tracked and current().grad:
        put_on_tape(prim, args, params, out)
    return out


cdef object top_level(object args, object prim):
    cdef ArrayState arg
    top = None
    for arg in args:
        if not in_memory(arg) and isinstance(arg.payload, tracer_type):
            level = arg.payload.level
            level.check_alive(prim.name)
            if top is None or level.rank > top.rank:
                top = level
    return top


cdef object at_level(object level, object prim, object args, dict params, int dialect):
    out = level.process(prim, args, params)
    for y in () if not dialect else out if type(out) is tuple else (out,):
        set_dialect(y, dialect)
    return out


cdef object at_bottom(object prim, object args, dict params, object device):
    """The payloads of the results, for operands on one device that no transform follows."""
    cdef Modes own = current()
    cdef ArrayState arg
    if own.hooks:
        return through_hook(prim, args, params, own.hooks)
    payloads = [arg.value() for arg in args]
    kinds = set(map(type, payloads))
    if own.trace is not None:
        result = own.trace.process(prim, args, params)
    elif symbol_type in kinds:
        raise [data for data in payloads if type(data) is symbol_type][0].trace.escaped(prim.name)
    elif Abstract in kinds and prim is not own_transfer:
        spec = op_for(prim, list(map(spec_of, payloads)), params).spec
        return [abstract(part, device) for part in spec] if prim.multiple else abstract(spec, device)
    elif prim is own_transfer:
        result = moved(payloads[0], params["device"])
    elif node_type not in kinds and (prim.view is not None or not is_recorded(device)):
        result = run_on_host(prim, args, params, device, own.scope is None)
    else:
        nodes = [holding(copied(data), device) if type(data) is ndarray else data for data in payloads]
        result = prim.at_once(*nodes, **params) if prim.at_once else recording.record(prim, nodes, params, device)
    if own.scope is not None and device is not meta:
        result = (<Value>result).computed() if isinstance(result, Value) else result
        own.scope.note(prim, args, params, result)
    return result


cdef object through_hook(object prim, object args, dict params, tuple hooks):
    cdef ArrayState arg
    with setting("hooks", hooks[:-1]):
        result = hooks[-1](prim, [wrap(arg.value(), arg._traits, arg.place) for arg in args], params)
        return [live(part).value() for part in result] if prim.multiple else live(result).value()


# Devices


def common_device(op, args):
    """The device of the committed operands; without any, the least ordinary device among the others."""
    cdef ArrayState arg
    cdef bint is_fixed = False
    chosen = cpu
    for arg in args:
        if arg._traits & committed:
            if is_fixed and arg.place is not chosen:
                raise mixed_devices(op, chosen, arg.place)
            chosen, is_fixed = arg.place, True
        elif not is_fixed and (chosen is cpu or arg.place is meta):
            chosen = arg.place
    return chosen


def mixed_devices(op, first, second):
    return named(ValueError(f"{op}: operands are on different devices, {first} and {second}; move one with .to()"))


cdef ArrayState brought(ArrayState x, object device):
    """An operand for work on a device. The host reads it where it is, unless a gradient has to go back."""
    cdef bint stays = x.place is cpu and in_memory(x) and x._edge is None and switch.fast and not is_recorded(device)
    return x if stays else on_device(x, device)


def on_device(ArrayState x not None, device):
    return x if x.place is device else own_transfer(x, device=device, source=x.place)


transfer = Primitive(
    "transfer",
    spec=lambda x, device, source: x,
    numpy=lambda x, device, source: x.copy(),
    xla=lambda j, x, device, source: x,
    at_once=lambda data, device, source: moved(data, device),
    vjp=(lambda g, device, source: transfer(g, device=source, source=device),),
    forward=Forward.LINEAR,
    mask=(lambda g, device, source: transfer(g, device=source, source=device),),
    batch=lambda args, batched, **params: transfer(*args, **params),
    cost=0.0,
)
cdef object own_transfer = transfer


# Aliases


cpdef ArrayState live(ArrayState x):
    """`x` brought up to date with writes to its storage. Inside a recording, its proxy."""
    if x is None:
        raise TypeError("expected an array, not None")
    trace = None if switch.fast else current().trace
    if trace is not None and (type(x.payload) is not symbol_type or x.payload.trace is not trace):
        x = trace.stand_in(x)
    if is_stale(x):
        refresh(x)
    return x


cdef int refresh(ArrayState x) except -1:
    """Derive an alias again from its storage, and its history from its base."""
    cdef Alias alias = x._alias
    cdef ArrayState base = alias.base
    storage, epoch = alias.storage, alias.storage.epoch
    if type(storage.data) is node_type and is_shared(storage.data) and alias.steps:
        storage.replaced, epoch = True, -1  # another library may write at any time, so it is derived for each use
    while base is not None and base._alias is not None and base._alias.former and alias.epoch < base._alias.former[0]:
        base = alias.base = base._alias.former[1]
    if base is not None and alias_of(base).storage is not storage:  # the base was pointed at other data
        base = alias.base = None
        alias.path, alias.detached = (), True
    if base is not None and (live(base)._edge is not None or storage.replaced):
        with setting("grad", True), setting("hooks", ()), setting("observers", ()):
            fresh = follow(base, alias.path)
        x._payload = fresh._payload
        move_edge(x, fresh._edge)
    elif base is not None:
        x._edge = None
    elif storage.replaced and not alias.steps and not isinstance(storage.data, (Tracer, Symbol)):
        x._payload = storage.data
    elif storage.replaced:
        root = wrap(storage.data, x._traits, x.place)
        with setting("grad", True), setting("hooks", ()), setting("observers", ()):
            x._payload = follow(without_derivatives(root) if alias.detached else root, alias.steps)._payload
    alias.epoch = epoch
    return 0


def follow(x, steps):
    """The value of a chain of views of `x`, not linked to its storage."""
    for prim, params in steps:
        x = bind(prim, (x,), params)
    return x


def without_derivatives(ArrayState x not None):
    """The payload of an up-to-date array, off every tape and without tangents, not linked to its storage."""
    data = x.value()
    if isinstance(data, Tracer):
        data.level.check_alive("detach")
        data = data.around(without_derivatives(data.inner))
    elif type(data) is Symbol:
        data.trace.check_alive("detach")
        data = data.trace.detached(data)
    return wrap(data, x._traits, x.place)
