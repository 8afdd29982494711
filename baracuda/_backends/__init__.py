"""The back ends, behind the protocol in ``protocol.py``."""
