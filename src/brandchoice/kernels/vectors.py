"""LANES numbers as one value, for kernels that work on many sets of coefficients at once.

A loop over lanes costs more to set up than to run, and keeps nothing in registers. A `Vector` has the usual
arithmetic, with plain numbers too, and `Rows` is an array of them.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

from brandchoice.arrays import Floats

LANES = 32
CACHE_LINE = 8  # floats

type Vector = Any
type Rows = Any


class _Vector(types.Type):
    def __init__(self, dtype: types.Number) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


class _Rows(types.Type):
    pass


_FLOATS, _INTEGERS, _ROWS = _Vector(types.float64), _Vector(types.int64), _Rows("Rows")
_IN_LLVM = {_FLOATS: ir.VectorType(ir.DoubleType(), LANES), _INTEGERS: ir.VectorType(ir.IntType(64), LANES)}
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _IN_LLVM[kind]))
register_model(_Rows)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _IN_LLVM[_FLOATS].as_pointer())
)


def new_rows(*shape: int) -> Floats:
    """Zeros (..., LANES) that start on a cache line."""
    size = int(np.prod(shape)) * LANES
    space = np.zeros(size + CACHE_LINE)
    first = -(space.ctypes.data // space.itemsize) % CACHE_LINE
    return space[first : first + size].reshape(*shape, LANES)


@lower_cast(types.Number, _Vector)
def _in_every_lane(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    kind, index = _IN_LLVM[target], ir.IntType(32)
    one = builder.insert_element(kind(None), context.cast(builder, value, source, target.dtype), index(0))
    return builder.shuffle_vector(one, one, ir.VectorType(index, LANES)(None))


@lower_cast(_Vector, _Vector)
def _as_floats(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    """Whole numbers here are exponents, and 32 bits convert faster."""
    return builder.sitofp(builder.trunc(value, ir.VectorType(ir.IntType(32), LANES)), _IN_LLVM[target])


def _common(*kinds: Any) -> Any:
    """The type in which these are combined, or None unless one is a vector."""
    if any(isinstance(each, _Vector) for each in kinds):
        floats = any(isinstance(getattr(each, "dtype", each), types.Float) for each in kinds)
        return _FLOATS if floats else _INTEGERS
    return None


def _cast_all(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    pairs = zip(values, signature.args, strict=True)
    return [context.cast(builder, value, kind, signature.return_type) for value, kind in pairs]


def _arithmetic(name: str, instruction: str) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        build = getattr(builder, "f" * (signature.return_type == _FLOATS) + instruction)
        return build(*_cast_all(context, builder, signature, values))

    for function in (getattr(operator, name), getattr(operator, f"i{name}")):
        type_callable(function)(lambda _: lambda a, b: _common(a, b))
        for kinds in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
            lower_builtin(function, *kinds)(lower)


for _names in ("add add", "sub sub", "mul mul", "truediv div", "lshift shl", "rshift ashr"):
    _arithmetic(*_names.split())


def _selecting(comparison: str) -> Any:
    def typer(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            first, second = _cast_all(context, builder, signature, values)
            return builder.select(builder.fcmp_ordered(comparison, second, first), second, first)

        return (_common(a, b) or types.float64)(a, b), generate

    return intrinsic(typer)


# Of numbers, or lane by lane. A NaN in the first argument is kept.
larger, smaller = _selecting(">"), _selecting("<")


@intrinsic
def where_below(_: Any, x: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right, *choices = _cast_all(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered("<", left, right), *choices)

    return _FLOATS(x, limit, then, otherwise), generate


@intrinsic
def reinterpret(_: Any, source: Any) -> Any:
    """The bits of floats as integers, or the reverse."""
    target = {types.float64: types.int64, types.int64: types.float64, _FLOATS: _INTEGERS, _INTEGERS: _FLOATS}

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    return target[source](source), generate


@intrinsic
def every(_: Any, number: Any) -> Any:
    """A vector with this number in every lane."""
    return _FLOATS(number), lambda *arguments: _cast_all(*arguments)[0]


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f64"), values
        )

    return _FLOATS(_FLOATS), generate


def _reducing(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        [vector], index = values, ir.IntType(32)
        while (half := vector.type.count // 2) > 0:
            masks = (ir.VectorType(index, half)(list(range(at, at + half))) for at in (0, half))
            vector = combine(builder, *(builder.shuffle_vector(vector, vector, mask) for mask in masks))
        return builder.extract_element(vector, index(0))

    return intrinsic(lambda _, vector: (types.float64(_FLOATS), generate))


lane_sum = _reducing(lambda builder, a, b: builder.fadd(a, b))
lane_max = _reducing(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))


@intrinsic
def rows(_: Any, array: Any) -> Any:
    """A contiguous array as `Rows`. They don't keep it alive, so it must be the kernel's argument."""
    assert array.layout == "C" and array.dtype == types.float64

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.bitcast(data, context.get_value_type(_ROWS))

    return _ROWS(array), generate


@intrinsic
def from_row(_: Any, source: Any, first: Any) -> Any:
    """The `Rows` from this one on."""
    return _ROWS(_ROWS, types.int64), lambda context, builder, _, values: builder.gep(values[0], values[1:])


@type_callable(operator.getitem)
def _type_of_row(_: Any) -> Any:
    return lambda source, index: _FLOATS if source == _ROWS else None


@type_callable(operator.setitem)
def _type_of_store(_: Any) -> Any:
    return lambda target, index, value: types.none if target == _ROWS else None


@lower_builtin(operator.getitem, _Rows, types.Integer)
def _load(context: Any, builder: Any, _: Any, values: Any) -> Any:
    return builder.load(builder.gep(values[0], [values[1]]), align=8)


@lower_builtin(operator.setitem, _Rows, types.Integer, types.Any)
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = context.cast(builder, values[2], signature.args[2], _FLOATS)
    builder.store(vector, builder.gep(values[0], [values[1]]), align=8)
    return context.get_dummy_value()
