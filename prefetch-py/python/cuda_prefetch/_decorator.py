"""Hands a function ordinary device arrays in place of ours."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterable, Iterator
from inspect import Parameter
from typing import Any, TypeVar, overload

from . import _frameworks, _native
from ._array import Array
from ._frameworks import Framework, Name
from ._pin import ACCESS
from ._runtime import current

Result = TypeVar("Result")
Names = str | Iterable[str]
Use = tuple[_native.Buffer, int, int, int]


@overload
def prefetch(function: Callable[..., Result], /) -> Callable[..., Result]: ...


@overload
def prefetch(
    *names: str,
    read: Names = (),
    write: Names = (),
    overwrite: Names = (),
    to: Name | None = None,
    stream: str | None = None,
) -> Callable[[Callable[..., Result]], Callable[..., Result]]: ...


def prefetch(
    *names: Any,
    read: Names = (),
    write: Names = (),
    overwrite: Names = (),
    to: Name | None = None,
    stream: str | None = None,
) -> Any:
    """Have a function's arrays on the GPU when it is called, as ordinary device arrays.

    They are brought there together, in the order of the current stream, and the host waits for no
    kernel if they are resident. They stay for as long as the function, or anything else, has them.
    On the simulator they are NumPy arrays, or with `to="torch"` tensors on the CPU.

    A listed argument is an `Array`, an ordinary device array, `None`, or a list, tuple or dict of
    those. The function gets a copy of each container that has an `Array`. With nothing listed,
    every argument that has an `Array` is taken.

    Args:
        names: Arguments that the function reads, and may write. A checksum finds out which, so
            writes are kept and unchanged values are never written back.
        read: Arguments that it only reads, which calls on several streams may then do at once,
            unless they have ever been listed among the `names`.
        write: Arguments that it reads and writes, which saves the check.
        overwrite: Arguments that it writes without reading, so that nothing is loaded.
        to: `"cupy"`, `"torch"` or `"numba"`. By default it is the first of those that has been
            imported at the first call, or else is installed.
        stream: An argument that has the stream to use. Numba has no current one.

    Raises:
        OutOfMemoryError: From a call whose arrays do not fit the budget beside what is pinned.
    """
    if len(names) == 1 and callable(names[0]):
        return prefetch(read=read, write=write, overwrite=overwrite, to=to, stream=stream)(names[0])
    if to not in (None, *_frameworks.NAMES):
        raise ValueError(f'to is "cupy", "torch" or "numba", not {to!r}')
    listed: dict[str, int] = {}
    for access, group in {
        None: names,
        "read": read,
        "write": write,
        "overwrite": overwrite,
    }.items():
        for name in [group] if isinstance(group, str) else group:
            if not isinstance(name, str):
                raise TypeError(f"prefetch() takes the names of arguments, not {name!r}")
            if listed.get(name):
                raise ValueError(f"{name!r} is in more than one of read, write and overwrite")
            listed[name] = ACCESS[access]
    return lambda function: _decorate(function, _Arguments(function, listed, stream), to)


def record_stream(stream: Any) -> None:
    """Declare, inside a function under `prefetch`, that it uses its arrays on another stream too.

    That stream waits for them to arrive, and they are not moved before its work is done.
    """
    if not _native.record_stream(current().streams.handle(stream)):
        raise RuntimeError("record_stream() is for inside a function under @prefetch")


class _Arguments:
    """Where a function's listed arguments are, among those of a call."""

    def __init__(
        self, function: Callable[..., Any], listed: dict[str, int], stream: str | None
    ) -> None:
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self.takes_all = not listed
        signature = inspect.signature(function) if listed or stream else inspect.Signature()
        parameters = signature.parameters
        for name in [*listed, *filter(None, [stream])]:
            if name not in parameters:
                raise TypeError(f"{self.name}() has no argument {name!r}; it has {[*parameters]}")
        # The access, by position and by keyword, and that of the rest of each.
        self.access: dict[int | str, int | None] = {}
        self.rest: dict[type, int | None] = dict.fromkeys(
            [int, str], None if listed else ACCESS[None]
        )
        self.names: dict[int | str, str] = {}
        self.stream: list[int | str] = []
        # It is kept only if a default value matters, since applying those takes microseconds.
        self.with_defaults: inspect.Signature | None = None
        for position, (name, parameter) in enumerate(parameters.items()):
            access = listed.get(name) if listed else ACCESS[None]
            if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
                self.rest[int if parameter.kind == Parameter.VAR_POSITIONAL else str] = access
                continue
            keys: list[int | str] = [name]
            keys += [] if parameter.kind == Parameter.KEYWORD_ONLY else [position]
            self.access |= dict.fromkeys(keys, access)
            self.names |= dict.fromkeys(keys, name)
            if name == stream:
                self.stream = keys
            default = None if parameter.default is Parameter.empty else parameter.default
            has_array = access is not None and Array in map(type, _leaves(default))
            if has_array or (name == stream and default is not None):
                self.with_defaults = signature

    def refuse(self, key: int | str, value: object) -> TypeError:
        return TypeError(
            f"the argument {self.names.get(key, key)!r} of {self.name}() is listed in @prefetch, "
            f"but has a {type(value).__name__}; make an Array of it with asarray()"
        )


def _decorate(
    function: Callable[..., Result], arguments: _Arguments, to: Name | None
) -> Callable[..., Result]:
    site, access_of, rest = _native.Site(arguments.name), arguments.access, arguments.rest

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Result:
        if arguments.with_defaults:
            bound = arguments.with_defaults.bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        given: dict[Any, Any] = dict(enumerate(args), **kwargs)
        runtime = current()
        framework = runtime.frameworks.get(to) or _frameworks.find(runtime, to)
        uses: list[Use] = []
        keys = []
        for key, value in given.items():
            if (access := access_of.get(key, rest[type(key)])) is None:
                continue
            count = len(uses)
            if type(value) is Array:
                uses.append((value._buffer, value._offset, value._nbytes, access))
            else:
                for leaf in _leaves(value):
                    if isinstance(leaf, Array):
                        uses.append((leaf._buffer, leaf._offset, leaf._nbytes, access))
                    elif not (arguments.takes_all or leaf is None or framework.is_on_device(leaf)):
                        raise arguments.refuse(key, leaf)
            if len(uses) > count:
                keys.append(key)

        def run(pins: list[_native.Pin]) -> Result:
            remaining, positional, named = iter(pins), list(args), dict(kwargs)
            for key in keys:
                value = _replace(given[key], remaining, framework)
                (positional if type(key) is int else named)[key] = value
            return function(*positional, **named)

        stream = (
            next((given[it] for it in arguments.stream if it in given), None)
            if arguments.stream
            else None
        )
        native = framework.current_stream() if stream is None else runtime.streams.get(stream)
        return runtime.manager.call(site, native, uses, run)

    return call


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _replace(value: Any, pins: Iterator[_native.Pin], framework: Framework) -> Any:
    """Give `value` with a device array for each `Array` in it, in the order of `_leaves`."""
    if type(value) is Array:
        return framework.wrap(next(pins), value._shape, value._dtype)
    if not isinstance(value, list | tuple | dict):
        return value
    old = value.values() if isinstance(value, dict) else value
    new = [_replace(item, pins, framework) for item in old]
    if all(map(operator.is_, new, old)):
        return value
    if isinstance(value, dict):
        return dict(zip(value, new, strict=True))
    return value._make(new) if hasattr(value, "_make") else type(value)(new)
