"""Runs many scalar formulas in one compiled call, since starting a GPU costs more than they do."""

from dataclasses import dataclass

import numpy as np

from harness import DTYPES


@dataclass
class Table:
    """Each of `formulas` makes %r, of the type `result`, from the elements %a and %b of `inputs`.

    Any other value's name ends in an underscore.
    """

    source: str
    result: str
    formulas: list
    inputs: list

    def build(self, name):
        """A `linalg.generic` whose result has a row for each formula."""
        letters = "ab"[: len(self.inputs)]
        body = ["%row = linalg.index 0 : index"]
        chosen = "%r0"
        for row, formula in enumerate(self.formulas):
            text = formula.replace("$T", self.source).replace("%r ", f"%r{row} ")
            body.append(text.replace("_ ", f"_{row} ").replace("_,", f"_{row},"))
            if row:
                body += [
                    f"%c{row} = arith.constant {row} : index",
                    f"%is{row} = arith.cmpi eq, %row, %c{row} : index",
                    f"%s{row} = arith.select %is{row}, %r{row}, {chosen} : {self.result}",
                ]
                chosen = f"%s{row}"
        maps = ["affine_map<(i, j) -> (j)>"] * len(letters) + ["affine_map<(i, j) -> (i, j)>"]
        lines = "\n".join(body)
        return f"""
        %{name}.empty = tensor.empty() : {self.result_type}
        %{name} = linalg.generic {{indexing_maps = [{", ".join(maps)}],
                                   iterator_types = ["parallel", "parallel"]}}
            ins({", ".join(f"%{name}.{v}" for v in letters)}
                : {", ".join([self.input_type] * len(letters))})
            outs(%{name}.empty : {self.result_type}) {{
        ^bb0({", ".join(f"%{v}: {self.source}" for v in letters)}, %unused: {self.result}):
          {lines}
          linalg.yield {chosen} : {self.result}
        }} -> {self.result_type}"""

    @property
    def input_type(self):
        return f"tensor<{len(self.inputs[0])}x{self.source}>"

    @property
    def result_type(self):
        return f"tensor<{len(self.formulas)}x{len(self.inputs[0])}x{self.result}>"


def evaluate(tables, compile_source):
    """Gives the results for a dictionary of tables, under the same keys."""
    names = {f"t{index}": table for index, table in enumerate(tables.values())}
    arguments = [
        f"%{name}.{letter}: {table.input_type}"
        for name, table in names.items()
        for letter in "ab"[: len(table.inputs)]
    ]
    types = ", ".join(table.result_type for table in names.values())
    bundle = compile_source(f"""
      func.func @tables({", ".join(arguments)}) -> ({types}) {{
        {"".join(table.build(name) for name, table in names.items())}
        return {", ".join(f"%{name}" for name in names)} : {types}
      }}""")
    # A pass may have turned the floats of the signature into integers.
    (signature,) = bundle.manifest["functions"]
    inputs = zip((x for t in names.values() for x in t.inputs), signature["inputs"], strict=True)
    results = bundle.call("tables", *(x.view(DTYPES[kind["dtype"]]) for x, kind in inputs))
    return {
        key: result.view(DTYPES[table.result])
        for (key, table), result in zip(tables.items(), results, strict=True)
    }


def odd(array):
    """`array` with a length that fills no whole word."""
    return array if len(array) % 2 else np.append(array, array[:1])
