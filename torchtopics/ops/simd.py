"""Sixteen float32 lanes as a numba value.

numba's own vectoriser reduces every short dot product alone and leaves `exp` and `log` scalar. These types say
the vector form outright. LLVM splits them to fit whatever registers the processor has.
"""

import ctypes
import operator
import sys
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 16
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)

intrinsic: Any = numba.extending.intrinsic  # its stubs keep the typing context, which callers do not pass
njit: Any = numba.njit  # its stubs lack the options on wrappers
# Only kernels call these, and the wrappers for Python and C would take as long to compile as the functions do.
inlined = njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)

called = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)  # compiled once for all callers


class Lanes(types.Type):
    """The numba type of sixteen floats, or of sixteen unsigned integers."""

    def __init__(self, scalar: types.Type) -> None:
        self.scalar = scalar
        super().__init__(f"Lanes({scalar})")


floats, integers = Lanes(types.float32), Lanes(types.uint32)
_pointer = types.CPointer(types.float32)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, _FLOATS if kind == floats else _INTS)


def shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    return builder.shuffle_vector(first, second, _INTS(list(order)))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, target: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    empty = context.get_value_type(target)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, target.scalar), _INT(0))
    return shuffle(builder, first, empty, [0] * LANES)


def _lanewise(emit: Callable[..., Any], source: Lanes, result: Any, *kinds: Any) -> Any:
    """An intrinsic's signature and code, with scalar arguments spread over the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, value, kind, source) for value, kind in pairs))

    return result(*kinds), generate


def _unary(emit: Callable[..., Any], source: Lanes = floats, result: Any = floats) -> Any:
    return intrinsic(lambda _, x: _lanewise(emit, source, result, x))


def _operator(symbol: Any, instructions: dict[Lanes, str]) -> None:
    """Emit an operator where it is used. An `overload` would compile a function for each pair of operand types."""

    def result(x: Any, y: Any) -> Lanes | None:
        return next((kind for kind in instructions if kind in (x, y)), None)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = signature.return_type
        flags = {"flags": ("contract",)} if kind == floats else {}  # lets a * b + c fuse, and reorders nothing
        x, y = (_broadcast(context, builder, *pair, kind) for pair in zip(values, signature.args, strict=True))
        return getattr(builder, instructions[kind])(x, y, **flags)

    type_callable(symbol)(lambda _: result)
    for operands in (Lanes, types.Any), (types.Number, Lanes), (types.Boolean, Lanes):
        lower_builtin(symbol, *operands)(generate)


_operator(operator.add, {floats: "fadd", integers: "add"})
_operator(operator.mul, {floats: "fmul", integers: "mul"})
_operator(operator.sub, {floats: "fsub"})
_operator(operator.truediv, {floats: "fdiv"})
_operator(operator.xor, {integers: "xor"})
_operator(operator.lshift, {integers: "shl"})
_operator(operator.rshift, {integers: "lshr"})


def _llvm(builder: Any, name: str, value: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), [value])


def _fold(builder: Any, vectors: list[Any]) -> Any:
    """A vector whose lane i is the sum of `vectors[i]`. Folding in pairs shares the shuffles between the sums."""
    width = 1
    while width < LANES:
        pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)
        keep = [i + LANES if i & width else i for i in range(LANES)]
        swap = [(i ^ width) + LANES if i & width else i ^ width for i in range(LANES)]
        vectors = [builder.fadd(shuffle(builder, x, y, keep), shuffle(builder, x, y, swap)) for x, y in pairs]
        width *= 2
    return vectors[0]


splat = _unary(lambda builder, x: x)
sqrt = _unary(lambda builder, x: _llvm(builder, "sqrt", x))
floor = _unary(lambda builder, x: _llvm(builder, "floor", x))
total = _unary(lambda builder, x: builder.extract_element(_fold(builder, [x]), _INT(0)), result=types.float32)
counting_from = _unary(lambda builder, x: builder.add(x, _INTS(list(range(LANES)))), integers, integers)
to_float = _unary(lambda builder, x: builder.sitofp(x, _FLOATS), integers)
_to_integer = _unary(lambda builder, x: builder.fptosi(x, _INTS), result=integers)
_bits = _unary(lambda builder, x: builder.bitcast(x, _INTS), result=integers)
_from_bits = _unary(lambda builder, x: builder.bitcast(x, _FLOATS), integers)


@intrinsic
def if_less(_: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where x < y, and `otherwise` in the rest."""

    def emit(builder: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", x, y), then, otherwise)

    return _lanewise(emit, floats, floats, x, y, then, otherwise)


@intrinsic
def lanes_less(_: Any, x: Any, y: Any) -> Any:
    """A bit for each lane in which x < y."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<", x, y), ir.IntType(LANES)), ir.IntType(64))

    return _lanewise(emit, floats, types.int64, x, y)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Its place."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def totals(_: Any, vectors: Any) -> Any:
    """The sums of a tuple of 2, 4, 8 or 16 vectors, in the first lanes of one."""
    return floats(vectors), lambda _, builder, __, args: _fold(builder, cgutils.unpack_tuple(builder, args[0]))


@intrinsic
def four(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Four numbers in the first lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _FLOATS(None)
        for place, value in enumerate(args):
            vector = builder.insert_element(vector, value, _INT(place))
        return vector

    return floats(*[types.float32] * 4), generate


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """One lane's value."""
    return types.float32(floats, types.int64), lambda _, builder, __, args: builder.extract_element(*args)


@intrinsic
def address(_: Any, array: Any) -> Any:
    """An array's first element. Pointers pass between kernels with no reference counting."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), generate


@intrinsic
def offset(_: Any, pointer: Any, count: Any) -> Any:
    """A pointer `count` elements further on."""
    return pointer(pointer, types.int64), lambda _, builder, __, args: builder.gep(args[0], [args[1]])


@intrinsic
def scratch(_: Any, count: Any) -> Any:
    """Floats on the stack, which last until the calling kernel returns."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = builder.alloca(_FLOAT, args[0])
        memory.align = 4 * LANES
        return memory

    return _pointer(types.int64), generate


@intrinsic
def registers(_: Any) -> Any:
    """Room for eight vectors. Where every index into it is a constant, it is never in memory."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once(builder, _FLOATS, 8), _FLOAT.as_pointer())

    return _pointer(), generate


def _lanes_at(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), _FLOATS.as_pointer())


@intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    """`pointer[index : index + 16]`."""
    return floats(_pointer, types.int64), lambda _, builder, __, args: builder.load(_lanes_at(builder, *args), align=4)


@intrinsic
def store(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    """`pointer[index : index + 16] = vector`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _lanes_at(builder, *args[:2]), align=4)
        return context.get_dummy_value()

    return types.void(_pointer, types.int64, floats), generate


@intrinsic
def prefetch(_: Any, pointer: Any, index: Any) -> Any:
    """Start to bring `pointer[index]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [target, _INT(0), _INT(2), _INT(1)])
        return context.get_dummy_value()

    return types.void(_pointer, types.int64), generate


@intrinsic
def fetch_add(_: Any, counters: Any, index: Any, amount: Any) -> Any:
    """Add to `counters[index]` atomically, and return what it held."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(counters)(context, builder, args[0]).data
        return builder.atomic_rmw("add", builder.gep(data, [args[1]]), args[2], "seq_cst")

    return types.int64(counters, types.int64, types.int64), generate


@intrinsic
def peek(_: Any, counters: Any, index: Any) -> Any:
    """`counters[index]`, and with it all that a thread wrote before it added to that."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(counters)(context, builder, args[0]).data
        return builder.load_atomic(builder.gep(data, [args[1]]), "acquire", 8)

    return types.int64(counters, types.int64), generate


if sys.platform == "win32":
    _yield = ctypes.WinDLL("kernel32").SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
binding.add_symbol("torchtopics_yield", ctypes.cast(_yield, ctypes.c_void_p).value)
give_way = types.ExternalFunction("torchtopics_yield", types.int32())
"""Let another thread have the core, if one wants it."""


@inlined
def maximum(x: Any, y: Any) -> Any:
    return if_less(x, y, y, x)


@inlined
def log(x: Any) -> Any:
    """Natural logarithm of positive, normal floats, to float32 precision."""
    # x = 2^e m with m within sqrt(2) of 1, and log m = 2 atanh((m - 1) / (m + 1)).
    biased = (_bits(x) + 0x004AFB0D) >> 23
    mantissa = _from_bits(_bits(x) + (biased << 23) * 0xFFFFFFFF + 0x3F800000)
    s = (mantissa - 1) / (mantissa + 1)
    z = s * s
    series = 2 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9))))
    return (to_float(biased) - 127) * 0.6931471805599453 + s * series


@inlined
def exp(x: Any) -> Any:
    """Exponential, with x held between -80 and 80."""
    twos = maximum(if_less(x, 80, x, 80), -80) * 1.4426950408889634
    whole = floor(twos + 0.5)
    r = (twos - whole) * 0.6931471805599453
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * _from_bits(_to_integer(whole + 127) << 23)
