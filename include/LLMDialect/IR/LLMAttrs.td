//===- LLMAttrs.td - Attributes of the llm dialect ---------*- tablegen -*-===//

#ifndef LLMDIALECT_IR_LLMATTRS_TD
#define LLMDIALECT_IR_LLMATTRS_TD

include "LLMDialect/IR/LLMBase.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"

class LLM_Attr<string name, string attrMnemonic> : AttrDef<LLM_Dialect, name> {
  let mnemonic = attrMnemonic;
  let assemblyFormat = "`<` struct(params) `>`";
}

class LLM_Enum<string name, string summary, list<I32EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = "::mlir::llm";
}

//===----------------------------------------------------------------------===//
// Quantization
//===----------------------------------------------------------------------===//

def LLM_QuantRule : LLM_Enum<"QuantRule", "how codes are chosen", [
  I32EnumCase<"Cast", 0, "cast">,
  I32EnumCase<"SignedPeak", 1, "signed_peak">,
  I32EnumCase<"AbsMax", 2, "abs_max">,
  I32EnumCase<"AbsMaxNarrow", 3, "abs_max_narrow">,
  I32EnumCase<"TensorMax", 4, "tensor_max">,
  I32EnumCase<"Unscaled", 5, "unscaled">,
  I32EnumCase<"Given", 6, "given">,
  I32EnumCase<"Search", 7, "search">
]>;

def LLM_Activations : LLM_Enum<"Activations", "precision of activations", [
  I32EnumCase<"F32", 0, "f32">,
  I32EnumCase<"Int8", 1, "int8">
]>;
def LLM_ActivationsAttr
    : EnumAttr<LLM_Dialect, LLM_Activations, "activations">;

def LLM_SchemeAttr : LLM_Attr<"Scheme", "scheme"> {
  let summary = "How a matrix is quantized";
  let description = [{
    Each row is cut into groups of `group` elements, the last padded with
    zeros. A group holds one scale and an unsigned code for each element, whose
    value is `(code - zero_point) * scale`. If the element type is `f8E4M3FN`
    or `f8E5M2`, a code is the bits of a finite float, there is no zero point,
    and the value is that float times the scale.

    The rule says how `llm.quantize` chooses them. With `Z` the zero point and
    `peak` the first element of the largest magnitude in the group:

    | Rule | Scale | Code |
    |---|---|---|
    | `signed_peak` | `peak / -Z` | `trunc(x * (1 / scale) + Z + 0.5)`, clamped to the element type |
    | `abs_max` | `abs(peak) / Z` | `round(x * (1 / scale)) + Z`, ties away from zero |
    | `abs_max_narrow` | `abs(peak) / Z` | `round(x / scale + Z)` within `[0, 2Z]`, ties to even, with `x` and every step rounded to the scale type |
    | `tensor_max` | `max(abs(peak) / L, 1 / (512 * L))`, where `peak` is the whole matrix's and `L` the largest 8-bit float | `x / scale` rounded to the element type |
    | `unscaled` | 1 | `x` rounded to the element type, which is an 8-bit float |
    | `cast` | none | `x` rounded to the element type, which is a float |
    | `given` | from `llm.assemble` alone | the same |
    | `search` | with a factor for each subgroup, as below | that of the nearest level |

    The rule `given` allows more numbers in a group. Each is optional:

    | Field | A group also holds | Value |
    |---|---|---|
    | `offset`, the scale type | such a float | `code * scale - offset` |
    | `offset = ui8` | a zero point of its own | `code * scale - offset * scale` |
    | `subgroup` and `factor` | an integer of type `factor` for every `subgroup` elements, and another if there is an offset | The first multiplies the scale, and the second the offset |

    The rule `search` has a bf16 scale, and an si5 factor for every 32 elements.
    A code stands for its level times both. The level of an i3 or an i5 code is
    `code - zero_point`. Those of i4 codes are denser where most weights are:

    ```
    -22 -18 -14 -11 -8 -6 -4 -2 0 2 4 6 8 11 14 18
    ```

    The scale lets the factor -16 take the group's peak to the lowest level.
    Twelve factors are then tried for each subgroup, and the one with the least
    squared error is taken, where an element weighs its square plus the
    subgroup's mean square. No factor is taken that could let the magnitudes of
    the levels add up to over 258 in the first or the second halves of a
    subgroup's eight quads, so their products with int8 add up in 16 bits.

    A scheme with a name prints as that name. These are the same:

    ```mlir
    #llm.scheme<q4_0>
    #llm.scheme<element = i4, group = 32, scale = f16, zero_point = 8, rule = signed_peak>
    ```

    So are these:

    ```mlir
    #llm.scheme<q4_k>
    #llm.scheme<element = i4, group = 256, scale = f16, offset = f16, subgroup = 32, factor = ui6, rule = given>
    ```
  }];
  let parameters = (ins
    "::mlir::Type":$elementType,
    "int64_t":$groupSize,
    // Null when the rule is `cast`, whose group size is 1 and zero point 0.
    "::mlir::Type":$scaleType,
    "int64_t":$zeroPoint,
    "::mlir::llm::QuantRule":$rule,
    // Each of these is null or zero if the scheme lacks it.
    "::mlir::Type":$offsetType,
    "int64_t":$subgroupSize,
    "::mlir::Type":$factorType
  );
  let builders = [
    AttrBuilder<(ins "::mlir::Type":$elementType, "int64_t":$groupSize,
                     "::mlir::Type":$scaleType, "int64_t":$zeroPoint,
                     "::mlir::llm::QuantRule":$rule), [{
      return $_get($_ctxt, elementType, groupSize, scaleType, zeroPoint, rule,
                   ::mlir::Type(), int64_t{0}, ::mlir::Type());
    }]>
  ];
  let assemblyFormat = ?;
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// The scheme that users call `name`, or null.
    static SchemeAttr lookup(::mlir::MLIRContext *context,
                             ::llvm::StringRef name);
    /// The names of the schemes that `llm.quantize` can make.
    static ::llvm::SmallVector<::llvm::StringRef> getNames();
    /// The scheme that keeps each element as a `type`.
    static SchemeAttr getCast(::mlir::Type type) {
      return get(type.getContext(), type, 1, {}, 0, QuantRule::Cast);
    }
    /// The scheme of the rule `search` with such codes and groups.
    static SchemeAttr getSearched(::mlir::MLIRContext *context, unsigned bits,
                                  int64_t groupSize);
    /// The first of this scheme's names, or empty.
    ::llvm::StringRef getName() const;

    /// Whether it has groups of codes, which are integers or 8-bit floats.
    bool isCoded() const { return getRule() != QuantRule::Cast; }
    bool isInteger() const { return getElementType().isInteger(); }
    int64_t getBits() const { return getElementType().getIntOrFloatBitWidth(); }
    /// The largest code of a coded scheme; of floats, the largest positive one.
    int64_t getMaxCode() const;

    bool isSearched() const { return getRule() == QuantRule::Search; }
    /// Whether its codes stand for unevenly spaced levels.
    bool hasLevels() const { return isSearched() && getBits() == 4; }

    bool hasOffsets() const { return static_cast<bool>(getOffsetType()); }
    /// How many adjacent elements have the same scale and offset: a subgroup,
    /// or else a group.
    int64_t getSpan() const {
      return getSubgroupSize() ? getSubgroupSize() : getGroupSize();
    }
    int64_t getSpansPerGroup() const { return getGroupSize() / getSpan(); }
    /// The factors of a group: those of its scale, then those of its offset.
    int64_t getNumFactors() const {
      return getSubgroupSize() ? getSpansPerGroup() * (1 + hasOffsets()) : 0;
    }

    /// How many codes `llm.assemble` takes from each element of type `stored`.
    int64_t getCodesPer(::mlir::Type stored) const {
      return stored.isInteger(32) ? 32 / getBits() : 1;
    }
  }];
}

//===----------------------------------------------------------------------===//
// Machines
//===----------------------------------------------------------------------===//

def LLM_MachineAttr : LLM_Attr<"Machine", "machine"> {
  let summary = "A CPU and its platform, by LLVM's names";
  let description = [{
    `features` lists every enabled feature, as in `"+avx,+avx2"`. Others are
    off, even if the named CPU usually has them.
  }];
  let parameters = (ins
    StringRefParameter<>:$triple,
    StringRefParameter<>:$cpu,
    StringRefParameter<>:$features
  );
  let extraClassDeclaration = [{
    /// Whether the feature `name`, given without its sign, is enabled.
    bool hasFeature(::llvm::StringRef name) const;
  }];
}

def LLM_GPUAttr : LLM_Attr<"GPU", "gpu"> {
  let summary = "What kernels may assume of a GPU";
  let description = [{
    `api` is how the runtime reaches it. `features` lists what it has beyond
    32-bit types, separated by commas:

    | Feature | Meaning |
    |---|---|
    | `f16`, `i8`, `i16`, `i64` | Arithmetic on that type |
    | `storage8`, `storage16` | Loads and stores of that width |
    | `subgroups` | Reductions and shuffles in subgroups, of any size from 4 to 128 |
    | `matrices` | Kernels get alternatives with cooperative matrices, which the runtime takes where it can |
    | `sm_80`, `sm_90a` and so on | The architecture of an NVIDIA GPU |
  }];
  let parameters = (ins
    StringRefParameter<>:$api,
    StringRefParameter<>:$features,
    "int64_t":$max_threads,
    "int64_t":$max_shared_bytes,
    "int64_t":$max_buffers,
    "int64_t":$max_buffer_bytes,
    "int64_t":$max_constant_bytes
  );
  let extraClassDeclaration = [{
    bool hasFeature(::llvm::StringRef name) const {
      return ::llvm::is_contained(::llvm::split(getFeatures(), ','), name);
    }
    /// Such as `sm_90a`, and its number. Empty and 0 unless the API is CUDA.
    ::llvm::StringRef getArchitecture() const;
    int64_t getComputeCapability() const;
  }];
}

def LLM_TargetAttr : LLM_Attr<"Target", "target"> {
  let summary = "The three machines of a compilation";
  let description = [{
    `build` is the compiling process, `host` runs the generated CPU code and
    `device` runs the kernels. `llm-detect-target` sets this attribute on a
    module as `llm.target`.
  }];
  let parameters = (ins
    "::mlir::llm::MachineAttr":$build,
    "::mlir::llm::MachineAttr":$host,
    StringRefParameter<>:$device,
    OptionalParameter<"::mlir::llm::GPUAttr">:$gpu
  );
}

//===----------------------------------------------------------------------===//
// What a bundle is made from
//===----------------------------------------------------------------------===//

def LLM_ModelAttr : LLM_Attr<"Model", "model"> {
  let summary = "What a runtime needs to know to generate text";
  let description = [{
    Set as `llm.model` on a function with the signature in docs/bundle.md.
    `checkpoint` is the folder that has the tokenizer. `llm-quantize-weights`
    sets `activations`, and `quantization` unless the checkpoint came with one.

    A `recurrent` model has states of `llm.recurrence`, which cannot go back
    within a page. If `short_context` is not 0, the model computes all of a
    longer sequence in another way, and takes the sequences' lengths.
  }];
  let parameters = (ins
    StringRefParameter<>:$architecture,
    "::mlir::StringAttr":$checkpoint,
    "int64_t":$vocab_size,
    "int64_t":$max_seq_len,
    "int64_t":$page_size,
    "::mlir::DenseI64ArrayAttr":$end_tokens,
    OptionalParameter<"::mlir::StringAttr">:$quantization,
    OptionalParameter<"::mlir::StringAttr">:$activations,
    DefaultValuedParameter<"bool", "false">:$recurrent,
    DefaultValuedParameter<"int64_t", "0">:$short_context
  );
}

def LLM_FileViewAttr : LLM_Attr<"FileView", "file_view"> {
  let summary = "A strided view of a tensor in a file";
  let description = [{
    `stored` is the type of the whole tensor. `offset` and `strides` count its
    elements.
  }];
  let parameters = (ins
    "::mlir::StringAttr":$file,
    "::mlir::StringAttr":$tensor,
    "::mlir::RankedTensorType":$stored,
    "int64_t":$offset,
    "::mlir::DenseI64ArrayAttr":$strides
  );
}

def LLM_PartsAttr : LLM_Attr<"Parts", "parts"> {
  let summary = "The operands of an `llm.assemble`";
  let description = [{
    Each is a `#llm.file_view` or an elements attribute, of rank 2.
  }];
  let parameters = (ins
    "::mlir::Attribute":$codes,
    "::mlir::Attribute":$scales,
    "::mlir::DenseI64ArrayAttr":$block,
    OptionalParameter<"::mlir::ArrayAttr">:$extras
  );
  let extraClassDeclaration = [{
    /// The codes, the scales and the extras.
    ::llvm::SmallVector<::mlir::Attribute> getOperands() const;
    /// The element type of each, or null for one of another kind.
    ::llvm::SmallVector<::mlir::Type> getElementTypes() const;
  }];
}

def LLM_StoredWeightAttr : LLM_Attr<"StoredWeight", "stored_weight"> {
  let summary = "A weight of a bundle, and where it comes from";
  let description = [{
    `source` is a `#llm.file_view` or an elements attribute, with the shape of
    `type`. It is copied if `type` is a tensor, and goes through `llm.quantize`
    if `type` is quantized. It may also be `#llm.parts`, which go through
    `llm.assemble`, or an array of the two operands of an `llm.balance`.
  }];
  let parameters = (ins
    "::mlir::StringAttr":$name,
    "::mlir::Type":$type,
    "::mlir::Attribute":$source
  );
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    ::llvm::SmallVector<int64_t, 4> getShape() const;
  }];
}

def LLM_ProgramAttr : LLM_Attr<"Program", "program"> {
  let summary = "How to launch the one function of a device module";
  let description = [{
    `llm.launch` names a program by its `id`. Modules with the same `id` are
    alternatives, the best first. `matrix` is the size of the square cooperative
    matrices that this one needs, or 0. The function takes one buffer for each
    entry of `writes`, which says whether it stores to it, and then `scalars`
    32-bit integers. A workgroup has `threads` threads.
  }];
  let parameters = (ins
    "int64_t":$id,
    "int64_t":$threads,
    "::mlir::DenseBoolArrayAttr":$writes,
    "int64_t":$scalars,
    DefaultValuedParameter<"int64_t", "0">:$matrix
  );
}

def LLM_EntryAttr : LLM_Attr<"Entry", "entry"> {
  let summary = "A public function as its callers see it";
  let description = [{
    `signature` has only tensors and scalars. `mutable_inputs` lists the
    arguments that a call may overwrite.
  }];
  let parameters = (ins
    "::mlir::StringAttr":$name,
    "::mlir::FunctionType":$signature,
    "::mlir::DenseI64ArrayAttr":$mutable_inputs
  );
}

def LLM_SiteAttr : LLM_Attr<"Site", "site"> {
  let summary = "A place that runs a kernel, and the work done there";
  let description = [{
    `llm-mark-kernels` lists these in a module's `llm.sites`, for profiles. A
    run over `rows` rows moves `bytes + rows * row_bytes` bytes and does
    `rows * row_macs` multiply-adds. Attention adds `key_bytes` for each key
    that it reads, and `key_macs` for each that a query sees, within `window`
    unless that is 0. `positions` is the function's input that has the queries'
    positions, or -1.
  }];
  let parameters = (ins
    "::mlir::StringAttr":$kernel,
    "::mlir::StringAttr":$ops,
    "::mlir::StringAttr":$location,
    DefaultValuedParameter<"int64_t", "0">:$bytes,
    DefaultValuedParameter<"int64_t", "0">:$row_bytes,
    DefaultValuedParameter<"int64_t", "0">:$row_macs,
    DefaultValuedParameter<"int64_t", "0">:$key_bytes,
    DefaultValuedParameter<"int64_t", "0">:$key_macs,
    DefaultValuedParameter<"int64_t", "0">:$window,
    DefaultValuedParameter<"int64_t", "-1">:$positions
  );
}

#endif // LLMDIALECT_IR_LLMATTRS_TD
