"""Replays of a ``Section`` on an interpreting device, which test the engine's half of a graph and none of CUDA's.

As in a graph, a captured launch only keeps its addresses and scalars, and nothing runs until ``launch``.
"""

import contextlib

from baracuda._engine import devices
from baracuda._engine.buffer import Mark
from baracuda._engine.section import Section
from tests.kernel_interpreter import InterpretingBackend, interpreting_engine


class _Backend(InterpretingBackend):
    capture = None

    def _submit(self, work, *arguments):
        if self.capture is None:
            work(*arguments)
        else:
            self.capture.launches.append((work, arguments))

    def allocate(self, nbytes):
        block = super().allocate(nbytes)
        if self.capture is not None:
            self.capture.blocks.append(block)
        return block

    def upload(self, block, host):
        self._submit(super().upload, block, host.copy())

    def launch(self, kernel, values):
        self._submit(super().launch, kernel, tuple(values))

    def direct(self, site, formula=None):
        direct = super().direct(site, formula)
        if direct is None or not self.target.opaque(site):
            return direct
        return direct._replace(run=lambda blocks, *rest: self._submit(direct.run, tuple(blocks), *rest))


def replaying_device(name="replaying"):
    """Open the device on which ``Replayed`` works, and return its name."""
    if name not in devices._engines:
        devices._engines[name] = interpreting_engine(name, _Backend())
    return name


class Replayed:
    """Captures ``function()`` on the default device, and keeps what it returns as ``result``."""

    def __init__(self, function):
        self.launches, self.blocks = [], []
        self._engine = engine = devices.get_engine()
        section, succeeded = Section(engine, self), False
        self.footprint = section.footprint
        section.begin()
        engine.backend.capture = self
        try:
            self.result = function()
            section.settle()
            succeeded = True
        finally:
            engine.backend.capture = None
            section.end(succeeded)

    def launch(self):
        """Replay, and return the error that the values gave, if any."""
        self._engine.flush()
        for block in self.blocks:  # no replay may depend on what the one before left there
            block.written[:] = False
        for work, arguments in self.launches:
            work(*arguments)
        for buffer, written in self.footprint.buffers.items():
            buffer.version += written
            buffer.note = Mark.CAPTURED
        word = self.footprint.word
        if word is None or not (number := word.item()):
            return None
        word[...] = 0
        return self.footprint.errors[number - 1]

    @contextlib.contextmanager
    def paused(self):
        backend = self._engine.backend
        capture, backend.capture = backend.capture, None
        try:
            yield
        finally:
            backend.capture = capture

    def is_current(self):
        return True

    def owns(self, block):
        return any(block is each for each in self.blocks)
