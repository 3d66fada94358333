"""Every use of numba that its public API does not cover. Check this file when numba's cap moves."""

import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import llvmlite
import numba
import xxhash
from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import caching, cgutils, codegen, compiler, event, serialize
from numba.core.runtime import rtsys

_config: Any = numba.config
_njit: Any = numba.njit  # numba's annotations do not know its private options
_CHECKSUM_BYTES = 16
declare_function = cgutils.get_or_insert_function
counted_loop = cgutils.for_range
stack_variable = cgutils.alloca_once_value


def compile_lazily(
    function: Callable[..., Any], *, for_python: bool, allocates: bool = True, **options: Any
) -> Any:
    """`numba.njit`, without the wrappers and the reference counting that are not needed."""
    options |= {"no_cfunc_wrapper": True, "no_cpython_wrapper": not for_python}
    return _njit(**options, **({} if allocates else {"_nrt": False}))(function)


def cpu_features() -> frozenset[str]:
    """What the kernels are compiled for: this CPU, unless NUMBA_CPU_FEATURES says otherwise."""
    listed = _config.CPU_FEATURES
    listed = codegen.get_host_cpu_features() if listed is None else listed
    return frozenset(item[1:] for item in listed.split(",") if item.startswith("+"))


def target_name() -> str:
    """Names all that compiled code depends on, apart from our own source."""
    cpu = _config.CPU_NAME or llvm.get_host_cpu_name()
    rest = sorted(cpu_features()), llvmlite.__version__, _config.PYVERSION, _config.BOUNDSCHECK
    return f"numba-{numba.__version__}-{cpu}-{xxhash.xxh32_hexdigest(repr(rest).encode())}"


def _load(module: str, name: str, signature: Any) -> None:
    getattr(import_module(module), name).compile(signature)


def _forwarder(cres: Any, symbol: str) -> Any:
    """What a caller links in place of a function's code: a jump to the function's `symbol`.

    numba would copy the code, with that of all it calls, into each caller and compile it again.
    """
    context = cres.target_context
    module = context.create_module(symbol)
    function = context.declare_function(module, cres.fndesc)
    function.linkage = "linkonce_odr"
    function.attributes.add("alwaysinline")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(builder.call(ir.Function(module, function.ftype, symbol), function.args))
    return llvm.parse_assembly(str(module))


class _Cache(caching.NullCache):
    """One checksummed file for each signature. An entry that does not load is a miss.

    numba's own cache keeps an index that processes race to rewrite, is tied to the source's path
    and time stamp, and imports the compiler's half of numba just to load.
    """

    def __init__(self, stem: Path, function: Callable[..., Any]) -> None:
        self._stem, self._function = stem, function

    def _path(self, signature: Any) -> Path:
        return Path(f"{self._stem}-{xxhash.xxh3_64_hexdigest(str(signature).encode())}.nbc")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with suppress(Exception):
            stored = self._path(sig).read_bytes()
            checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if xxhash.xxh3_128_digest(content) == checksum:
                library, description, *rest = pickle.loads(content)
                # numba learns what a library defines from its shared module, here a forwarder.
                defined = target_context.codegen()._engine._defined_symbols
                defined.add(description.llvm_cpython_wrapper_name)
                cres = compiler.CompileResult._rebuild(target_context, library, description, *rest)
                self._publish(sig, cres)
                return cres
        return None

    def _symbol(self, sig: Any) -> str:
        return f"hisosom.{self._path(sig).parent.name}.{self._path(sig).stem}"

    def _publish(self, sig: Any, cres: Any) -> None:
        """Give the function's code its symbol, and have callers load it before they are loaded."""
        library, function = cres.library, self._function
        llvm.add_symbol(
            self._symbol(sig), library.get_pointer_to_function(cres.fndesc.mangled_name)
        )
        library._reload_init = {partial(_load, function.__module__, function.__qualname__, sig)}

    def save_overload(self, sig: Any, cres: Any) -> None:
        cres.library._shared_module = _forwarder(cres, self._symbol(sig))
        self._publish(sig, cres)
        if cres.library.has_dynamic_globals:  # they are addresses in this process
            return
        content, path = serialize.dumps(cres._reduce()), self._path(sig)
        unfinished = path.with_suffix(f".{os.urandom(4).hex()}")
        with suppress(OSError):  # a full disk
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                unfinished.write_bytes(xxhash.xxh3_128_digest(content) + content)
                unfinished.replace(path)
            finally:
                unfinished.unlink(missing_ok=True)


def cache_in(compiled: Any, stem: Path) -> None:
    """Keep the machine code of `compiled` in files whose names start with `stem`."""
    compiled._cache = _Cache(stem, compiled.py_func)


def on_first_compile(callback: Callable[[], None]) -> None:
    """Call `callback` once, if and when something has to be compiled."""
    waiting = [callback]

    class Listener(event.Listener):
        def on_start(self, _: event.Event) -> None:
            if waiting:
                waiting.pop()()

        def on_end(self, _: event.Event) -> None:
            pass

    event.register("numba:compile", Listener())
