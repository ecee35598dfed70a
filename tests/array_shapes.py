"""The checker that `jaxtyping`'s import hook puts on every function of the package while the tests run.

It checks each annotated array's axes, against the function's other arrays too. mypy checks the other types, and any
array may stand where a JAX one is named, as it may in a call of JAX.
"""

import functools
import inspect
import typing

import jaxtyping


@functools.cache
def _any_array(annotation):
    """Returns the annotations of the arrays in a union, each for an array of any library."""
    members = typing.get_args(annotation) if typing.get_origin(annotation) is typing.Union else [annotation]
    arrays = [x for x in members if inspect.isclass(x) and issubclass(x, jaxtyping.AbstractArray)]
    return tuple(jaxtyping.Shaped[typing.Any, array.dim_str] for array in arrays)


def _fits(value, array):
    try:
        return isinstance(value, array)
    except jaxtyping.AnnotationError:  # an axis such as "N-1", where no argument before it gives N
        return value.ndim == len(array.dims) or "..." in array.dim_str or "*" in array.dim_str


def check(function):
    signature = inspect.signature(function)
    hashable = {name: x for name, x in function.__annotations__.items() if isinstance(x, typing.Hashable)}
    wanted = {name: arrays for name, annotation in hashable.items() if (arrays := _any_array(annotation))}

    def require(name, value):
        if name in wanted and hasattr(value, "shape") and not any(_fits(value, array) for array in wanted[name]):
            raise TypeError(f"{name} has the shape {list(value.shape)}")

    @functools.wraps(function)
    def checked(*arguments, **keywords):
        for name, value in signature.bind(*arguments, **keywords).arguments.items():
            require(name, value)
        result = function(*arguments, **keywords)
        require("return", result)
        return result

    return checked if wanted else function
