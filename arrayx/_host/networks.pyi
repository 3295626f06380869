import numpy as np

UFUNCS: dict[str, np.ufunc]  # by the name of the primitive
