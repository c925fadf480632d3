// RUN: llm-opt %s --split-input-file --verify-diagnostics

func.func @f() {
  // expected-error @below {{needs an absolute path, but has "a.safetensors"}}
  %0 = llm.weight "a.safetensors" "w" : tensor<4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs integer or float elements}}
  %0 = llm.weight "/a" "w" : tensor<4xcomplex<f32>>
  return
}

// -----

func.func @f() {
  // expected-error @below {{takes no tensor with an encoding}}
  %0 = llm.weight "/a" "w" : tensor<4xf32, "sparse">
  return
}

// -----

func.func @f() {
  // expected-error @below {{allows sizes up to 2^24 and 2^40 elements}}
  %0 = llm.weight "/a" "w" : tensor<16777217xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{allows sizes up to 2^24 and 2^40 elements}}
  %0 = llm.weight "/a" "w" : tensor<16777216x16777216x16777216xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @below {{axis 0 of input must have size 4, but the type is 'tensor<?x8xf32>'}}
  %0 = llm.quantize %x : tensor<?x8xf32> -> !llm.quantized<4x8, q4_0>
  return
}

// -----

func.func @f(%q: !llm.quantized<4x8, q4_0>) {
  // expected-error @below {{axis 1 of result must have size 8}}
  %0 = llm.dequantize %q : !llm.quantized<4x8, q4_0> -> tensor<4x9xf32>
  return
}

// -----

func.func @f(%x: tensor<?x9xf32>, %w: !llm.quantized<4x8, q4_0>) {
  // expected-error @below {{axis 1 of input must have size 8}}
  %0 = llm.quantized_matmul %x, %w : tensor<?x9xf32>, !llm.quantized<4x8, q4_0> -> tensor<?x4xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>, %w: !llm.quantized<4x8, q4_0>) {
  // expected-error @below {{axis 1 of result must have size 4}}
  %0 = llm.quantized_matmul %x, %w : tensor<?x8xf32>, !llm.quantized<4x8, q4_0> -> tensor<?x?xf32>
  return
}

// -----

func.func @f(%x: tensor<2x8xf32>, %w: !llm.quantized<4x8, q4_0>) {
  // expected-error @below {{axis 0 of result has size 3, but axis 0 of input has size 2}}
  %0 = llm.quantized_matmul %x, %w : tensor<2x8xf32>, !llm.quantized<4x8, q4_0> -> tensor<3x4xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>, %w: !llm.quantized<4x8, q0f16>) {
  // expected-error @below {{int8 activations need an integer scheme}}
  %0 = llm.quantized_matmul %x, %w activations = int8 : tensor<?x8xf32>, !llm.quantized<4x8, q0f16> -> tensor<?x4xf32>
  return
}

// -----

func.func @f(%t: !llm.quantized<4x8, q4_0>, %i: tensor<?xi32>) {
  // expected-error @below {{axis 1 of result must have size 8}}
  %0 = llm.embedding %t, %i : !llm.quantized<4x8, q4_0>, tensor<?xi32> -> tensor<?x4xf32>
  return
}

// -----

func.func @f(%t: tensor<?x7xf32>, %i: tensor<?xi32>) {
  // expected-error @below {{axis 1 of result must have size 7}}
  %0 = llm.embedding %t, %i : tensor<?x7xf32>, tensor<?xi32> -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%t: tensor<4x?xf32>, %i: tensor<?xi32>) {
  // expected-error @below {{axis 1 of table must have a static, positive size}}
  %0 = llm.embedding %t, %i : tensor<4x?xf32>, tensor<?xi32> -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%t: !llm.quantized<4x8, q4_0>, %i: tensor<2xi32>) {
  // expected-error @below {{axis 0 of result has size 3, but axis 0 of ids has size 2}}
  %0 = llm.embedding %t, %i : !llm.quantized<4x8, q4_0>, tensor<2xi32> -> tensor<3x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{@missing is not a function}}
  %0 = llm.dispatch @missing() outs(%x : tensor<4xf32>)
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{has 2 inputs and outputs, but @f takes 1 arguments}}
  %0 = llm.dispatch @f(%x : tensor<4xf32>) outs(%x : tensor<4xf32>)
  return
}

// -----

func.func @f(%codes: tensor<4x200xf8E5M2>, %scales: tensor<f32>) {
  // expected-error @below {{from codes of 'f8E5M2'}}
  %0 = llm.assemble %codes, %scales block = [4, 200] : tensor<4x200xf8E5M2>, tensor<f32> -> !llm.quantized<4x200, e4m3_e4m3_f16>
  return
}

// -----

func.func @f(%codes: tensor<4x200xi8>, %scales: tensor<f32>) {
  // expected-error @below {{from codes of 'i8'}}
  %0 = llm.assemble %codes, %scales block = [4, 200] : tensor<4x200xi8>, tensor<f32> -> !llm.quantized<4x200, q0f16>
  return
}

// -----

func.func @f(%codes: tensor<4x200xi8>, %scales: tensor<f32>) {
  // expected-error @below {{needs a block of two positive sizes}}
  %0 = llm.assemble %codes, %scales block = [4, 0] : tensor<4x200xi8>, tensor<f32> -> !llm.quantized<4x200, q4_0>
  return
}

// -----

func.func @f(%codes: tensor<4x200xi8>, %scales: tensor<1x4xf32>) {
  // expected-error @below {{needs blocks of whole groups of 128, but they have 64 columns}}
  %0 = llm.assemble %codes, %scales block = [4, 64] : tensor<4x200xi8>, tensor<1x4xf32> -> !llm.quantized<4x200, e4m3_e4m3_f16>
  return
}

// -----

func.func @f(%codes: tensor<4x200xi8>, %scales: tensor<4xf32>) {
  // expected-error @below {{needs scales of type 'tensor<4x2xf32>'}}
  %0 = llm.assemble %codes, %scales block = [1, 128] : tensor<4x200xi8>, tensor<4xf32> -> !llm.quantized<4x200, e4m3_e4m3_f16>
  return
}

// -----

func.func @f(%codes: tensor<4x25xi32>, %scales: tensor<4x7xf16>) {
  // expected-error @below {{28}}
  %0 = llm.assemble %codes, %scales block = [1, 32] : tensor<4x25xi32>, tensor<4x7xf16> -> !llm.quantized<4x200, q4f16_1>
  return
}

// -----

func.func @f(%w: tensor<4x256xf32>) {
  // expected-error @below {{which only llm.assemble makes}}
  %0 = llm.quantize %w : tensor<4x256xf32> -> !llm.quantized<4x256, q4_k>
  return
}

// -----

func.func @f(%c: tensor<4x256xi8>, %s: tensor<4x1xf16>) {
  // expected-error @below {{needs 2 parts after the scales}}
  %0 = llm.assemble %c, %s block = [1, 256] : tensor<4x256xi8>, tensor<4x1xf16> -> !llm.quantized<4x256, q4_k>
  return
}

// -----

func.func @f(%c: tensor<4x256xi8>, %s: tensor<4x1xf16>) {
  // expected-error @below {{cannot take offsets of 'f16'}}
  %0 = llm.assemble %c, %s, %s block = [1, 256] : tensor<4x256xi8>, tensor<4x1xf16>, tensor<4x1xf16> -> !llm.quantized<4x256, gptq>
  return
}

// -----

func.func @f(%c: tensor<4x256xi8>, %s: tensor<4x1xf16>) {
  // expected-error @below {{factors}}
  %0 = llm.assemble %c, %s, %c block = [1, 256] : tensor<4x256xi8>, tensor<4x1xf16>, tensor<4x256xi8> -> !llm.quantized<4x256, q6_k>
  return
}

// -----

func.func @f(%w: tensor<4x8xf16>, %gain: tensor<4xf16>) {
  // expected-error @below {{axis 0 of gain must have size 8}}
  %0 = llm.balance %w, %gain : tensor<4x8xf16>, tensor<4xf16> -> tensor<4x8xf32>
  return
}
