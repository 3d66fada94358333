"""Every use of numba that its public API does not cover. Check this file when numba's cap moves."""

import os
import pickle
from collections.abc import Callable, Sequence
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
from numba.core import caching, cgutils, codegen, compiler, serialize
from numba.core.registry import CPUDispatcher
from numba.core.runtime import nrtdynmod, rtsys

from hisosom_cli.interrupts import interruptible

_config: Any = numba.config
_njit: Any = numba.njit  # numba's annotations do not know its private options
_CHECKSUM_BYTES = 16
declare_function = cgutils.get_or_insert_function
counted_loop = cgutils.for_range
stack_variable = cgutils.alloca_once_value


class _OffMainThread(CPUDispatcher):
    """A kernel that no signal can crash."""

    __call__ = interruptible(CPUDispatcher.__call__)


def compile_lazily(
    function: Callable[..., Any], *, for_python: bool, allocates: bool = True, **options: Any
) -> Any:
    """Apply `numba.njit`, without the wrappers and reference counting that are not needed."""
    options |= {"no_cfunc_wrapper": True, "no_cpython_wrapper": not for_python}
    compiled = _njit(**options, **({} if allocates else {"_nrt": False}))(function)
    if for_python and isinstance(compiled, CPUDispatcher):
        compiled.__class__ = _OffMainThread
    return compiled


def cpu_features() -> frozenset[str]:
    """Return the features that kernels are compiled for: this CPU's, or NUMBA_CPU_FEATURES."""
    listed = _config.CPU_FEATURES
    listed = codegen.get_host_cpu_features() if listed is None else listed
    return frozenset(item[1:] for item in listed.split(",") if item.startswith("+"))


def target_name() -> str:
    """Return a name for all that compiled code depends on, apart from our own source."""
    cpu = _config.CPU_NAME or llvm.get_host_cpu_name()
    rest = sorted(cpu_features()), llvmlite.__version__, _config.PYVERSION, _config.BOUNDSCHECK
    return f"numba-{numba.__version__}-{cpu}-{xxhash.xxh32_hexdigest(repr(rest).encode())}"


def _read(path: Path) -> Any:
    """Return what `_write` stored, or raise if the file is missing or damaged."""
    stored = path.read_bytes()
    if xxhash.xxh3_128_digest(stored[_CHECKSUM_BYTES:]) != stored[:_CHECKSUM_BYTES]:
        raise OSError(f"{path} is damaged")
    return pickle.loads(stored[_CHECKSUM_BYTES:])


def _write(path: Path, value: Any) -> None:
    """Store a value with its checksum, atomically. A failure only costs a later compilation."""
    content, unfinished = serialize.dumps(value), path.with_suffix(f".{os.urandom(4).hex()}")
    with suppress(OSError):  # a full disk
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished.write_bytes(xxhash.xxh3_128_digest(content) + content)
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)


def _start_runtime(context: Any, path: Path) -> None:
    """Start numba's reference counting, whose code it would compile anew in every process."""

    def cached(context: Any) -> Any:
        with suppress(Exception):
            return context.codegen().unserialize_library(_read(path))
        module, library = nrtdynmod.create_nrt_module(context)
        library.enable_object_caching()
        library.add_ir_module(module)
        library.finalize()
        _write(path, library.serialize_using_object_code())
        return library

    numbas_own, nrtdynmod.compile_nrt_functions = nrtdynmod.compile_nrt_functions, cached
    try:
        rtsys.initialize(context)
    finally:
        nrtdynmod.compile_nrt_functions = numbas_own


def _load(module: str, name: str, signature: Any) -> None:
    """Load or compile one signature of a function that a cached caller needs."""
    getattr(import_module(module), name).compile(signature)


def _forwarder(cres: Any, symbol: str) -> Any:
    """Build the module that a caller links in place of a function: a jump to its `symbol`.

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
    """A cache with one checksummed file for each signature. An entry that does not load is a miss.

    numba's own cache keeps an index that processes race to rewrite, is tied to the source's path
    and time stamp, and imports the compiler's half of numba just to load.
    """

    def __init__(self, stems: Sequence[Path], function: Callable[..., Any]) -> None:
        self._stems, self._function = stems, function

    def _path(self, signature: Any) -> Path:
        name = xxhash.xxh3_64_hexdigest(str(signature).encode())
        return _first_present([Path(f"{stem}-{name}.nbc") for stem in self._stems])

    def _publish(self, sig: Any, cres: Any, path: Path) -> None:
        """Give the function's code its symbol, and have callers load it before they are loaded."""
        library, function = cres.library, self._function
        llvm.add_symbol(_symbol(path), library.get_pointer_to_function(cres.fndesc.mangled_name))
        library._reload_init = {partial(_load, function.__module__, function.__qualname__, sig)}

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        _start_runtime(
            target_context, _first_present([s.parents[1] / "runtime.nbc" for s in self._stems])
        )
        with suppress(Exception):
            library, description, *rest = _read(path := self._path(sig))
            # numba learns what a library defines from its shared module, here a forwarder.
            defined = target_context.codegen()._engine._defined_symbols
            defined.add(description.llvm_cpython_wrapper_name)
            cres = compiler.CompileResult._rebuild(target_context, library, description, *rest)
            self._publish(sig, cres, path)
            return cres
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        path = self._path(sig)
        cres.library._shared_module = _forwarder(cres, _symbol(path))
        self._publish(sig, cres, path)
        if not cres.library.has_dynamic_globals:  # they are addresses in this process
            _write(path, cres._replace(type_annotation="")._reduce())


def _first_present(paths: list[Path]) -> Path:
    """Return the first of these files that exists, or else the last, which can be written."""
    return next(filter(os.path.exists, paths[:-1]), paths[-1])


def _symbol(path: Path) -> str:
    """Return the linker's name for the code that is cached at `path`."""
    return f"hisosom.{path.parent.name}.{path.stem}"


def cache_in(compiled: Any, *stems: Path) -> None:
    """Keep the machine code of `compiled` in files whose names start with one of the `stems`."""
    compiled._cache = _Cache(stems, compiled.py_func)


def is_cached(compiled: Any, signature: Any) -> bool:
    """Tell whether this signature of a function can be loaded, and need not be compiled."""
    return isinstance(compiled._cache, _Cache) and compiled._cache._path(signature).exists()


def stop_timing_llvm() -> None:
    """Spare this process numba's events for each call of LLVM, which slow a kernel's loading."""
    llvm.ffi.lib._lock._cblist.clear()


def compile_without_running() -> None:
    """Spare this process the steps that make no difference to the code that it caches.

    numba makes machine code of every inlined helper, and sets up LLVM's passes for every function
    that is only declared. No compiled function may be called afterwards.
    """
    patched: Any = CPUDispatcher, codegen.JITCodeLibrary, codegen.JITCPUCodegen
    (dispatcher, library, generator), inlined = patched, [False]
    compile_one, finalize = dispatcher.compile, library._finalize_final_module

    def compile_and_note(self: Any, signature: Any) -> Any:
        inlined.append(not isinstance(self._cache, _Cache))
        try:
            return compile_one(self, signature)
        finally:
            inlined.pop()

    def finalize_unless_inlined(self: Any) -> None:
        if not inlined[-1]:
            finalize(self)
        self._finalized = True

    def optimise_definitions(self: Any, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in (each for each in module.functions if not each.is_declaration):
            manager, builder = self._codegen._function_pass_manager()
            manager.run(function, builder)

    dispatcher.compile = compile_and_note
    library._finalize_final_module = finalize_unless_inlined
    library._optimize_functions = optimise_definitions
    generator.set_env = lambda *_: None
