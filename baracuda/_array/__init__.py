"""``DeviceArray``, and the primitives from which the routines are composed."""
