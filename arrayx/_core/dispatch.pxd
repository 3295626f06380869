from arrayx._core.array cimport ArrayState


cpdef object bind(object prim, object args, dict params)
cpdef ArrayState live(ArrayState x)
