"""How environments' inner loops are compiled."""

from numba import njit

# Without checks for division by zero, loops can use vector instructions.
kernel = njit(cache=True, error_model="numpy", forceinline=True)
# For those that make and return no array. Counting references to views took most of their time.
in_place = njit(cache=True, error_model="numpy", forceinline=True, _nrt=False)
