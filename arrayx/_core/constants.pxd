from arrayx._core.array cimport ArrayState
from arrayx._host.values cimport Operand


# Describes a number, if beside an array of a dtype it takes that dtype, and fits.
cdef bint as_number(Operand* operand, object number, int type_num) except -1
cdef ArrayState holding_number(Operand* operand, object device)
