"""Owning handles on ``cuda.bindings``: devices, streams, events, memory and modules. Nothing here knows arrays."""
