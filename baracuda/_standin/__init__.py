"""Running code written for NumPy, unchanged: ``baracuda run`` and ``%load_ext baracuda``.

Compiled libraries want a real ndarray, and no Python object can pass for one. So ``numpy`` is left as it is, and the
user's own code is compiled with hooks where values enter and leave it (``rewriting``, ``hooks``). Within that code an
array of any size worth the trouble is a ``StandIn``, whose elements are on the host or on the device. ``routing``
chooses where each operation runs, and NumPy has the last word on whatever the device declines.
"""
