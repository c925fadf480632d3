// RUN: llm-opt %s --convert-llm-to-linalg=weights=arguments --split-input-file --verify-diagnostics

func.func private @kernel(tensor<4xf32>) -> tensor<4xf32>

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{has no lowering to linalg; run convert-llm-to-linalg before llm-form-kernels}}
  %y = llm.dispatch @kernel() outs(%x : tensor<4xf32>)
  return
}

// -----

func.func @f() {
  // expected-error @below {{cannot become an argument of a function that has callers; run --inline first}}
  %w = llm.weight "/a" "w" : tensor<4xf32>
  call @f() : () -> ()
  return
}

// -----

// expected-error @below {{must be in a function to become an argument}}
%w = llm.weight "/a" "w" : tensor<4xf32>
