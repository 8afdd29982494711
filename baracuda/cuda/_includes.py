"""Where a source's headers are, and a fingerprint of all that it could include, for the disk cache.

NVRTC does not say which files it read. So every directive is followed, whatever ``#if`` surrounds it, to every folder
in which its file could be. That sees more than the compiler does, never less.
"""

import codecs
import functools
import hashlib
import importlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence

from baracuda import config

_MOST_FILES = 4000
_GAP = rb"(?:[ \t]|/\*.*?\*/)*+"
_NAME = rb'(?:"([^"\n]*)"|<([^>\n]*)>)?'
_DIRECTIVE = re.compile(rb"#" + _GAP + rb"(?:include(?:_next)?|import|embed)\b" + _GAP + _NAME, re.DOTALL)
_QUESTION = re.compile(rb"__has_include(?:_next)?" + _GAP + rb"\(" + _GAP + _NAME, re.DOTALL)
_SPLICE = re.compile(rb"\\[ \t]*\r?\n")
_FOLDER_OPTION = re.compile(r"(?:-I|--?include-path)[ =]?(.*)", re.DOTALL)
_FILE_OPTION = re.compile(r"(?:--?pre-include|-include)[ =]?(.*)", re.DOTALL)
# These read or write files of their own.
_UNCACHEABLE_OPTION = re.compile(r"--?(?:pch|use-pch|create-pch|time\b|fdevice-time-trace|options-file|optf)|@")


@functools.cache
def toolkit_folders() -> tuple[str, ...]:
    """Return the folders of ``cuda_fp16.h``, ``<cuda/std/...>`` and their like, as far as they are installed."""
    folders: list[str] = []
    for library in ("cudart", "cccl", "nvcc"):
        try:
            folder = importlib.import_module("cuda.pathfinder").find_nvidia_header_directory(library)
        except (ImportError, AttributeError, RuntimeError):
            continue
        if folder:
            folders += [folder, os.path.join(folder, "cccl")]
    return tuple(folder for folder in dict.fromkeys(folders) if os.path.isdir(folder))


def fingerprint(source: str, filename: str, headers: Mapping[str, str], options: Sequence[str]) -> str | None:
    """Return a digest of the files that compiling could read, or None if that cannot be known."""
    if any(_UNCACHEABLE_OPTION.match(option.strip()) for option in options):
        return None
    folders = ["", os.path.dirname(filename), *_values(_FOLDER_OPTION, options), str(config.kernels_dir())]
    folders += [os.path.dirname(name) for name in headers]
    wanted: list[tuple[str, str | None]] = [("", name) for name in _values(_FILE_OPTION, options)]
    for text in (source, *headers.values()):
        wanted += [("", name) for name in _included(text.encode(), False)]

    folders = list(dict.fromkeys(folders))
    digest = hashlib.sha256()
    searched, tried, found = set(), set(), 0
    while wanted:
        beside, name = wanted.pop()
        if name is None or found > _MOST_FILES:
            return None
        places = [beside] if name in searched else [beside, *folders]
        searched.add(name)
        for path in (os.path.join(place, name) for place in places):
            if path in tried:
                continue
            tried.add(path)
            if (content := _content(path)) is None:
                continue
            found += 1
            digest.update(b"%d %s %s" % (len(content), os.fsencode(path), content))
            installed = path.startswith(toolkit_folders())
            folder = os.path.dirname(path)
            folder = os.path.realpath(folder) if ".." in name or "./" in name else folder  # or a cycle would never end
            wanted += [(folder, each) for each in _included(content, installed)]
    return digest.hexdigest()


def _values(pattern: re.Pattern[str], options: Sequence[str]) -> Iterator[str]:
    for index, option in enumerate(options):
        if match := pattern.fullmatch(option.strip()):
            value = match[1].strip() or "".join(options[index + 1 : index + 2])
            yield from dict.fromkeys([value, value.strip("\"'"), *value.split(",")])


def _included(text: bytes, installed: bool) -> list[str | None]:
    """Return the names that a file includes or asks after, with None for one that a macro supplies."""
    text = _SPLICE.sub(b"", text.replace(b"??/", b"\\")).replace(b"%:", b"#").replace(b"??=", b"#")
    matches = [
        match.lastindex and match[match.lastindex]
        for match in _DIRECTIVE.finditer(text)
        if match.lastindex or _begins_line(text, match.start())  # or else it is prose
    ]
    if b"__has_include" in text:
        asked = [match.lastindex and match[match.lastindex] for match in _QUESTION.finditer(text)]
        # NVIDIA's headers ask through a macro, and then include what they asked after by name.
        matches += filter(None, asked) if installed else asked
    return [os.fsdecode(name) if name else None for name in matches]


def _begins_line(text: bytes, place: int) -> bool:
    before = text[text.rfind(b"\n", 0, place) + 1 : place].rstrip(b" \t\f\v")
    return not before or before.endswith((b"*/", b"\r", codecs.BOM_UTF8))


def _content(path: str) -> bytes | None:
    try:
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            return file.read()
    except (OSError, ValueError):
        return None
