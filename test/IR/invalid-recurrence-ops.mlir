// RUN: llm-opt %s --split-input-file --verify-diagnostics

!s = tensor<?x1x8xf32>
!l = tensor<?xi32>
!t = tensor<?x?xi32>
func.func @initial(%s: !s, %t: !t, %l: !l) {
  // expected-error @below {{has 2 initial values, but its state has 1 variables}}
  %new = llm.recurrence %s[%t, %l, %l]
      {initial = array<f32: 0.0, 0.0>, page_size = 4} : !s, !t, !l, !l {
  ^bb0(%old: f32):
    llm.yield %old : f32
  }
  return
}

// -----

!s = tensor<?x1x8xf32>
!l = tensor<?xi32>
!t = tensor<?x?xi32>
func.func @channels(%s: !s, %t: !t, %l: !l, %x: tensor<?x9xf32>) {
  // expected-error @below {{axis 1 of an input must have size 8}}
  %new = llm.recurrence %s[%t, %l, %l] ins(%x : tensor<?x9xf32>)
      {initial = array<f32: 0.0>, page_size = 4} : !s, !t, !l, !l {
  ^bb0(%old: f32, %element: f32):
    llm.yield %element : f32
  }
  return
}

// -----

!s = tensor<?x1x8xf32>
!l = tensor<?xi32>
!t = tensor<?x?xi32>
func.func @arguments(%s: !s, %t: !t, %l: !l, %x: tensor<8xf16>) {
  // expected-error @below {{needs a body that takes 2 f32 values}}
  %new = llm.recurrence %s[%t, %l, %l] ins(%x : tensor<8xf16>)
      {initial = array<f32: 0.0>, page_size = 4} : !s, !t, !l, !l {
  ^bb0(%old: f32, %element: f16):
    llm.yield %old : f32
  }
  return
}

// -----

!s = tensor<?x1x8xf32>
!l = tensor<?xi32>
!t = tensor<?x?xi32>
func.func @results(%s: !s, %t: !t, %l: !l) {
  // expected-error @below {{needs a body that ends in an llm.yield of 2 values}}
  %new, %y = llm.recurrence %s[%t, %l, %l]
      {initial = array<f32: 0.0>, page_size = 4} : !s, !t, !l, !l -> tensor<?x8xf32> {
  ^bb0(%old: f32):
    llm.yield %old : f32
  }
  return
}

// -----

!s = tensor<?x1x8xf32>
!l = tensor<?xi32>
!t = tensor<?x?xi32>
func.func @body(%s: !s, %t: !t, %l: !l) {
  %new = llm.recurrence %s[%t, %l, %l]
      {initial = array<f32: 0.0>, page_size = 4} : !s, !t, !l, !l {
  ^bb0(%old: f32):
    // expected-error @below {{cannot be in an llm.recurrence}}
    %table = arith.constant dense<1.0> : tensor<2xf32>
    llm.yield %old : f32
  }
  return
}
