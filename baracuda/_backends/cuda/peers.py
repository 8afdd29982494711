"""Copies between two contexts, which may be on different GPUs."""

from baracuda._backends.protocol import Block
from baracuda._driver.event import Event
from baracuda._driver.status import check
from baracuda._driver.stream import Stream


def copy_between(to: int, onto: Stream, source: int, block: Block, nbytes: int) -> None:
    """Queue a copy to address ``to`` on the stream ``onto``, from ``source`` in ``block``, without blocking the host.

    The copy follows the block's earlier work, and comes before its later work. Both devices' locks are held.
    """
    here, there = onto.context, block.stream.context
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
