"""Providers, their adapters, and devices made of them."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import _native
from ._errors import Error, NotFoundError, UnsupportedError
from ._plugins import announce_plugins

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Adapter:
    """One of a provider's devices, which is chosen as "PROVIDER:INDEX"."""

    provider: str
    index: int
    name: str
    kind: str  # "accelerator", "gpu", "cpu" or "software"
    driver: str
    memory_size: int  # in bytes; 0 if unknown
    data_types: list[np.dtype[Any]]


@dataclass(frozen=True)
class Provider:
    name: str
    version: str
    manifest: str
    adapters: list[Adapter]
    error: str | None  # why it has no adapter


def _instance(manifests: Iterable[PathLike]) -> _native.Handle:
    announce_plugins()
    instance = _native.create_instance()
    for path in manifests:
        _native.add_manifest(instance, os.fsencode(path))
    return instance


def _adapters(instance: _native.Handle, provider: str) -> tuple[list[Adapter], str | None]:
    found: list[Adapter] = []
    try:
        while True:
            found.append(Adapter(*_native.provider_adapter(instance, provider, len(found))))
    except Error as error:
        return found, None if found and isinstance(error, NotFoundError) else str(error)


def providers(manifests: Iterable[PathLike] = ()) -> list[Provider]:
    """The installed providers and those of `manifests`. Loads each to list its adapters."""
    instance = _instance(manifests)
    return [
        Provider(name, version, manifest, *_adapters(instance, name))
        for name, version, manifest in _native.list_providers(instance)
    ]


class Device:
    """An ordered list of adapters, which sessions and builders can share.

    `providers` are "NAME" or "NAME:INDEX", by preference; the default is all, best first. What they
    decline runs on "cpu" unless `fallback` is false. An option's key is "KEY" for every provider
    that knows it, or "PROVIDER.KEY". `debug` adds costly checks, and fills unset memory with NaN.
    """

    def __init__(
        self,
        providers: Iterable[str] | None = None,
        *,
        threads: int | None = None,
        fallback: bool = True,
        debug: bool = False,
        options: Mapping[str, str | int] | None = None,
        manifests: Iterable[PathLike] = (),
    ) -> None:
        settings = {**({} if threads is None else {"threads": threads}), **(options or {})}
        parts = ((*name.rpartition("."), value) for name, value in settings.items())
        triples = tuple((provider or None, key, str(value)) for provider, _, key, value in parts)
        names = (
            providers if providers is None or isinstance(providers, str) else ",".join(providers)
        )
        manifests = list(manifests)
        self._handle = _native.create_device(_instance(manifests), names, fallback, debug, triples)
        self._arguments: dict[str, Any] = {
            "providers": names,
            "fallback": fallback,
            "debug": debug,
            "options": settings,
            "manifests": [Path(path).absolute() for path in manifests],
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Device, **self._arguments), ()

    @property
    def adapters(self) -> list[Adapter]:
        """In order of preference. Asking opens them all, and leaves out those without a driver."""
        found: list[Adapter] = []
        with contextlib.suppress(NotFoundError):
            for position in itertools.count():
                with contextlib.suppress(UnsupportedError):
                    found.append(Adapter(*_native.device_adapter(self._handle, position)))
        return found


def execution_flags(half_precision: bool, reduced_precision: bool, meta_commands: bool) -> int:
    precision = (0x1 if half_precision else 0) | (0x20000 if reduced_precision else 0)
    return precision | (0 if meta_commands else 0x2)
