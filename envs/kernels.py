"""How environments' inner loops are compiled."""

from numba import njit

# Without checks for division by zero, loops can use vector instructions.
kernel = njit(cache=True, error_model="numpy", forceinline=True)
