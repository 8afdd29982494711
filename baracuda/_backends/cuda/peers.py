"""Copies between two contexts, which may be on different GPUs."""

import weakref

from baracuda._backends.protocol import Block
from baracuda._driver.device import Context, device_handle
from baracuda._driver.event import Event
from baracuda._driver.status import check
from baracuda._driver.stream import Stream

# For each context, those that it has copied to or from.
_met: weakref.WeakKeyDictionary[Context, weakref.WeakSet[Context]] = weakref.WeakKeyDictionary()


def _introduce(context: Context, peer: Context) -> None:
    """Enable access to a peer, without which the driver copies through the host. That is tried only once.

    A refusal is no error, as the copy still works: access may be enabled already, or the GPU have too many peers.
    """
    known = _met.setdefault(context, weakref.WeakSet())
    if peer not in known:
        known.add(peer)
        handles = device_handle(context.ordinal), device_handle(peer.ordinal)
        if context.ordinal != peer.ordinal and check(context.cuda.cuDeviceCanAccessPeer(*handles), "finding peers"):
            context.bind()
            context.cuda.cuCtxEnablePeerAccess(peer.handle, 0)


def copy_between(to: int, onto: Stream, source: int, block: Block, nbytes: int) -> None:
    """Queue a copy to address ``to`` on the stream ``onto``, from ``source`` in ``block``, without blocking the host.

    The copy follows the block's earlier work, and comes before its later work. Both devices' locks are held.
    """
    here, there = onto.context, block.stream.context
    _introduce(here, there)
    _introduce(there, here)
    there.bind()
    written = Event(there)
    written.record(block.stream)
    here.bind()
    onto.wait_event(written)
    result = here.cuda.cuMemcpyPeerAsync(to, here.handle, source, there.handle, nbytes, onto.handle)
    check(result, f"copying from cuda:{there.ordinal} to cuda:{here.ordinal}")
    read = Event(here)
    read.record(onto)
    there.bind()
    block.stream.wait_event(read)
    here.bind()
