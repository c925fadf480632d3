// RUN: llm-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<?x8xf32>, %w: tensor<8xf32>) {
  // expected-error @below {{epsilon must be finite and not negative}}
  %0 = llm.rms_norm %x, %w {epsilon = -1.0 : f32} : tensor<?x8xf32>, tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>, %w: tensor<8xf32>) {
  // expected-error @below {{epsilon must be finite and not negative}}
  %0 = llm.rms_norm %x, %w {epsilon = 0x7FC00000 : f32} : tensor<?x8xf32>, tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<?x?x8xf32>, %w: tensor<8xf32>) {
  // expected-error @below {{axis 1 of input must have a static, positive size}}
  %0 = llm.rms_norm %x, %w {epsilon = 1.0 : f32} : tensor<?x?x8xf32>, tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<?x0xf32>, %w: tensor<0xf32>) {
  // expected-error @below {{axis 1 of input must have a static, positive size}}
  %0 = llm.rms_norm %x, %w {epsilon = 1.0 : f32} : tensor<?x0xf32>, tensor<0xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>, %w: tensor<?xf32>) {
  // expected-error @below {{axis 0 of weight must have size 8}}
  %0 = llm.rms_norm %x, %w {epsilon = 1.0 : f32} : tensor<?x8xf32>, tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<?x8xf32>, %w: tensor<8xf32>, %b: tensor<4xf32>) {
  // expected-error @below {{axis 0 of bias must have size 8}}
  %0 = llm.layer_norm %x, %w, %b {epsilon = 1.0 : f32} : tensor<?x8xf32>, tensor<8xf32>, tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<?x1x?xf32>, %p: tensor<?xi32>) {
  // expected-error @below {{axis 2 of input must have a static, positive size}}
  %0 = llm.rope %x, %p {base = 2.0 : f32} : tensor<?x1x?xf32>, tensor<?xi32>
  return
}

// -----

func.func @f(%x: tensor<?x1x1xf32>, %p: tensor<?xi32>) {
  // expected-error @below {{the head size must be from 2 to 1024, but is 1}}
  %0 = llm.rope %x, %p {base = 2.0 : f32} : tensor<?x1x1xf32>, tensor<?xi32>
  return
}

// -----

func.func @f(%x: tensor<2x1x4xf32>, %p: tensor<3xi32>) {
  // expected-error @below {{axis 0 of positions has size 3, but axis 0 of input has size 2}}
  %0 = llm.rope %x, %p {base = 2.0 : f32} : tensor<2x1x4xf32>, tensor<3xi32>
  return
}

// -----

func.func @f(%x: tensor<?x1x4xf32>, %p: tensor<?xi32>) {
  // expected-error @below {{needs either a base or frequencies}}
  %0 = llm.rope %x, %p {interleaved} : tensor<?x1x4xf32>, tensor<?xi32>
  return
}

// -----

func.func @f(%x: tensor<?x1x4xf32>, %p: tensor<?xi32>) {
  // expected-error @below {{needs either a base or frequencies}}
  %0 = llm.rope %x, %p {base = 2.0 : f32, frequencies = array<f32: 1.0>} : tensor<?x1x4xf32>, tensor<?xi32>
  return
}

// -----

func.func @f(%x: tensor<?x1x4xf32>, %p: tensor<?xi32>) {
  // expected-error @below {{base must be positive and finite}}
  %0 = llm.rope %x, %p {base = 0.0 : f32} : tensor<?x1x4xf32>, tensor<?xi32>
  return
}

// -----

func.func @f(%x: tensor<?x1x4xf32>, %p: tensor<?xi32>) {
  // expected-error @below {{frequencies must be finite}}
  %0 = llm.rope %x, %p {frequencies = array<f32: 0x7F800000>} : tensor<?x1x4xf32>, tensor<?xi32>
  return
}

// -----

func.func @f(%x: tensor<?x1x4xf32>, %p: tensor<?xi32>) {
  // expected-error @below {{the number of frequencies must be from 1 to 2, but is 3}}
  %0 = llm.rope %x, %p {frequencies = array<f32: 1.0, 1.0, 1.0>} : tensor<?x1x4xf32>, tensor<?xi32>
  return
}

// -----

func.func @f(%x: tensor<?x1x4xf32>, %p: tensor<?xi32>) {
  // expected-error @below {{the number of frequencies must be from 1 to 2, but is 0}}
  %0 = llm.rope %x, %p {frequencies = array<f32>} : tensor<?x1x4xf32>, tensor<?xi32>
  return
}
