"""Writes a function of linalg ops on tensors with named axes, and computes it with NumPy too."""

import functools
from dataclasses import dataclass

import numpy as np

from op_suite import function, tensor

DTYPES = {"f32": np.float32, "f16": np.float16, "i64": np.int64, "i1": np.bool}
# Each op's spelling and meaning.
OPS = {
    "add": ("arith.addf", np.add),
    "sub": ("arith.subf", np.subtract),
    "mul": ("arith.mulf", np.multiply),
    "div": ("arith.divf", np.divide),
    "max": ("arith.maximumf", np.maximum),
    "min": ("arith.minimumf", np.minimum),
    "pow": ("math.powf", np.power),
    "abs": ("math.absf", np.abs),
    "exp": ("math.exp", np.exp),
    "exp2": ("math.exp2", np.exp2),
    "sqrt": ("math.sqrt", np.sqrt),
    "rsqrt": ("math.rsqrt", lambda x: x**-0.5),
    "tanh": ("math.tanh", np.tanh),
    "subi": ("arith.subi", np.subtract),
    "and": ("arith.andi", np.logical_and),
    "or": ("arith.ori", np.logical_or),
    "xor": ("arith.xori", np.logical_xor),
    "sle": ("arith.cmpi sle,", np.less_equal),
    "sgt": ("arith.cmpi sgt,", np.greater),
    "ne": ("arith.cmpi ne,", np.not_equal),
    "oeq": ("arith.cmpf oeq,", np.equal),
    "select": ("arith.select", np.where),
}


@dataclass
class Value:
    name: str
    axes: str
    dtype: str
    data: np.ndarray

    def over(self, axes):
        """The data, ready to broadcast over `axes`."""
        order = [self.axes.index(axis) for axis in axes if axis in self.axes]
        missing = [i for i, axis in enumerate(axes) if axis not in self.axes]
        return np.expand_dims(self.data.transpose(order), missing)


def indexing_maps(loops, operands):
    maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(axes)})>" for axes in operands)
    return f"indexing_maps = [{', '.join(maps)}]"


class Graph:
    """Each axis is a letter, with a size in `sizes`. NumPy computes floats in f64."""

    def __init__(self, dynamic="", **sizes):
        self.sizes, self.dynamic = sizes, dynamic
        self.rng = np.random.default_rng(0)
        self.lines, self.arguments = [], []

    def shape(self, axes):
        return [self.sizes[axis] for axis in axes]

    def type(self, axes, dtype):
        return tensor(*("?" if a in self.dynamic else self.sizes[a] for a in axes), dtype)

    def typed(self, *values):
        types = (self.type(value.axes, value.dtype) for value in values)
        return f"{', '.join(value.name for value in values)} : {', '.join(types)}"

    def emit(self, text, axes, dtype, data):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return Value(name, axes, dtype, np.broadcast_to(data, self.shape(axes)))

    def random(self, axes, dtype="f32"):
        return self.rng.standard_normal(self.shape(axes)).astype(DTYPES[dtype]).astype(float)

    def argument(self, axes, dtype="f32", data=None):
        data = self.random(axes, dtype) if data is None else data
        self.arguments.append(Value(f"%a{len(self.arguments)}", axes, dtype, data))
        return self.arguments[-1]

    def constant(self, axes, data, dtype="f32"):
        data = np.asarray(data, DTYPES[dtype])
        text = str(data.tolist()).lower() if dtype == "i1" else f'"0x{data.tobytes().hex()}"'
        data = data.astype(float) if dtype[0] == "f" else data
        return self.emit(
            f"arith.constant dense<{text}> : {self.type(axes, dtype)}", axes, dtype, data
        )

    def empty(self, axes, dtype):
        sizes = []
        for axis in (axis for axis in axes if axis in self.dynamic):
            like = next(value for value in self.arguments if axis in value.axes)
            index = self.emit(f"arith.constant {like.axes.index(axis)} : index", "", "", 0)
            text = f"tensor.dim {like.name}, {index.name} : {self.type(like.axes, like.dtype)}"
            sizes.append(self.emit(text, "", "", 0).name)
        text = f"tensor.empty({', '.join(sizes)}) : {self.type(axes, dtype)}"
        return self.emit(text, axes, dtype, 0)

    def generic(self, inputs, output, body, data):
        """`body` computes `%y` from `%x0`, `%x1` and so on, the last of which is the output's."""
        operands = [*inputs, output]
        loops = "".join(dict.fromkeys("".join(value.axes for value in operands)))
        kinds = ", ".join('"parallel"' if a in output.axes else '"reduction"' for a in loops)
        body = body.format(**{axis: i for i, axis in enumerate(loops)})
        text = f"""linalg.generic {{{indexing_maps(loops, [x.axes for x in operands])},
            iterator_types = [{kinds}]}}
            {f"ins({self.typed(*inputs)})" if inputs else ""} outs({self.typed(output)}) {{
            ^bb0({", ".join(f"%x{i}: {x.dtype}" for i, x in enumerate(operands))}):
            {body}
            }} -> {self.type(output.axes, output.dtype)}"""
        return self.emit(text, output.axes, output.dtype, data)

    def copy(self, x, axes):
        """Transposes and broadcasts."""
        output = self.empty(axes, x.dtype)
        return self.generic([x], output, f"linalg.yield %x0 : {x.dtype}", x.over(axes))

    def fill(self, axes, number, dtype="f32"):
        return self.copy(self.constant("", number, dtype), axes)

    def transpose(self, x, axes):
        output = self.empty(axes, x.dtype)
        text = f"linalg.transpose ins({self.typed(x)}) outs({self.typed(output)})"
        order = [x.axes.index(axis) for axis in axes]
        return self.emit(f"{text} permutation = {order}", axes, x.dtype, x.over(axes))

    def reshape(self, x, axes, groups):
        source, result = self.type(x.axes, x.dtype), self.type(axes, x.dtype)
        text = f"tensor.collapse_shape {x.name} {groups}"
        if len(axes) > len(x.axes):
            text = f"tensor.expand_shape {x.name} {groups} output_shape {self.shape(axes)}"
        data = x.data.reshape(self.shape(axes))
        return self.emit(f"{text} : {source} into {result}", axes, x.dtype, data)

    def index(self, axis):
        body = f"""%i = linalg.index {{{axis}}} : index
            %y = arith.index_cast %i : index to i64
            linalg.yield %y : i64"""
        return self.generic([], self.empty(axis, "i64"), body, np.arange(self.sizes[axis]))

    def __call__(self, op, *operands):
        """An elementwise op on values and numbers."""
        kinds = {float: "f32", int: "i64", bool: "i1"}
        inputs = [
            x if isinstance(x, Value) else self.constant("", x, kinds[type(x)]) for x in operands
        ]
        widest = sorted(inputs, key=lambda x: -len(x.axes))
        axes = "".join(dict.fromkeys("".join(x.axes for x in widest)))
        spelling, compute = OPS[op]
        dtype = "i1" if "cmp" in spelling else inputs[-1].dtype
        names = ", ".join(f"%x{i}" for i in range(len(inputs)))
        body = f"%y = {spelling} {names} : {inputs[-1].dtype}\nlinalg.yield %y : {dtype}"
        with np.errstate(all="ignore"):
            data = compute(*(x.over(axes) for x in inputs))
        return self.generic(inputs, self.empty(axes, dtype), body, data)

    def reduce(self, op, x, axis, initial):
        spelling, compute = OPS[op]
        output = self.fill(x.axes.replace(axis, ""), initial, x.dtype)
        body = f"%y = {spelling} %x0, %x1 : {x.dtype}\nlinalg.yield %y : {x.dtype}"
        data = functools.reduce(compute, x.over(axis + output.axes), output.data)
        return self.generic([x], output, body, data)

    def contract(self, x, y, output, op="generic"):
        """Adds the products to `output`, which is a value, or the axes of one that is zero."""
        output = self.fill(output, 0) if isinstance(output, str) else output
        data = output.data + np.einsum(f"{x.axes},{y.axes}->{output.axes}", x.data, y.data)
        if op != "generic":
            loops = "".join(dict.fromkeys(output.axes + x.axes + y.axes))
            maps = indexing_maps(loops, [x.axes, y.axes, output.axes]) * (op == "contract")
            text = f"linalg.{op} {maps} ins({self.typed(x, y)}) outs({self.typed(output)})"
            result = self.type(output.axes, output.dtype)
            return self.emit(f"{text} -> {result}", output.axes, output.dtype, data)
        widen = "%w = arith.extf %x1 : f16 to f32\n" * (y.dtype == "f16")
        body = f"""{widen}%p = arith.mulf %x0, {"%w" if widen else "%x1"} : f32
            %y = arith.addf %x2, %p : f32
            linalg.yield %y : f32"""
        return self.generic([x, y], output, body, data)

    def finish(self, result):
        self.expected = result.data
        self.inputs = [x.data.astype(DTYPES[x.dtype]) for x in self.arguments]
        arguments = {x.name[1:]: self.type(x.axes, x.dtype) for x in self.arguments}
        results = {result.name[1:]: self.type(result.axes, result.dtype)}
        self.source = function(arguments, "\n".join(self.lines), results)
        return self


def module(graphs):
    return "\n".join(f"func.func @{name}{graph.source}" for name, graph in graphs.items())


def functions(text):
    """The text of each function of a module, by name."""
    return {part.partition("(")[0]: part for part in text.split("func.func @")[1:]}
