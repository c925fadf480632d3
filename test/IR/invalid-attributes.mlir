// RUN: llm-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{'llm.target' must be a #llm.target on a module}}
module attributes {llm.target = "host"} {}

// -----

// expected-error @below {{'llm.weights' must be an array of #llm.stored_weight on a module}}
module attributes {llm.weights = [1]} {}

// -----

// expected-error @below {{'llm.weights' must be an array of #llm.stored_weight on a module}}
func.func private @f() attributes {llm.weights = []}

// -----

// expected-error @below {{'llm.model' must be a #llm.model on a function}}
func.func private @f() attributes {llm.model}

// -----

// expected-error @below {{'llm.entry' must be a #llm.entry on a function}}
func.func private @f() attributes {llm.entry = 1}

// -----

// expected-error @below {{'llm.kernel' must be a unit attribute on a function}}
module attributes {llm.kernel} {}

// -----

// expected-error @below {{'llm.tasks' must be a unit attribute on a function}}
func.func private @f() attributes {llm.tasks = 2}

// -----

// expected-error @below {{'llm.tiles' must be an array<i64>}}
func.func private @f() attributes {llm.tiles = [4, 4]}

// -----

// expected-error @below {{the llm dialect has no op attribute 'llm.tile'}}
func.func private @f() attributes {llm.tile = array<i64: 4>}

// -----

// expected-error @below {{'llm.program' must be a #llm.program on a module}}
func.func private @f() attributes {llm.program}

// -----

// expected-error @below {{'llm.on_device' must be a unit attribute}}
func.func private @f() attributes {llm.on_device = 1}

// -----

// expected-error @below {{'llm.keep_float' must be a unit attribute on an llm.embedding}}
func.func private @f() attributes {llm.keep_float}

// -----

// expected-error @below {{weight "w" must be quantized or a static tensor, but is 'tensor<?xf32>'}}
#w = #llm.stored_weight<name = "w", type = tensor<?xf32>, source = dense<0.0> : tensor<4xf32>>

// -----

#view = #llm.file_view<file = "/m", tensor = "w", stored = tensor<8xf32>, offset = 2, strides = [2]>
// expected-error @below {{weight "w" is not a view within 'tensor<8xf32>'}}
#w = #llm.stored_weight<name = "w", type = tensor<4xf32>, source = #view>

// -----

// expected-error @below {{weight "w" needs a #llm.file_view or a constant of its shape}}
#w = #llm.stored_weight<name = "w", type = tensor<5xf32>, source = dense<0.0> : tensor<4xf32>>

// -----

// expected-error @below {{weight "w" of type 'tensor<4xf32>' cannot be made from 'f16'}}
#w = #llm.stored_weight<name = "w", type = tensor<4xf32>, source = dense<0.0> : tensor<4xf16>>

// -----

#parts = #llm.parts<codes = dense<0> : tensor<4x64xi8>, scales = dense<1.0> : tensor<4x1xf16>, block = [1, 32]>
// expected-error @below {{weight "w" needs a #llm.file_view or a constant of its shape}}
#w = #llm.stored_weight<name = "w", type = !llm.quantized<4x64, q8_0>, source = #parts>

// -----

// expected-error @below {{the rule unscaled needs f8E4M3FN or f8E5M2 codes and no zero point}}
#s = #llm.scheme<element = i8, group = 32, scale = f16, rule = unscaled>

// -----

// expected-error @below {{the rule tensor_max needs f32 scales}}
#s = #llm.scheme<element = f8E4M3FN, group = 32, scale = f16, rule = tensor_max>
