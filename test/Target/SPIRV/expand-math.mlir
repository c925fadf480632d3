// RUN: llm-opt %s --llm-expand-gpu-math | FileCheck %s --implicit-check-not=f64 --implicit-check-not=i64

// CHECK-LABEL: func.func @host
// CHECK-NEXT: math.sin
func.func @host(%x: f32) -> f32 {
  %y = math.sin %x : f32
  return %y : f32
}

gpu.module @device {
  // CHECK-LABEL: func.func @functions
  // CHECK-NOT: math.{{sin|tanh|powf|round |exp|log}}
  func.func @functions(%x: vector<4xf32>) -> vector<4xf32> {
    %a = math.sin %x : vector<4xf32>
    %b = math.tanh %a : vector<4xf32>
    %c = math.powf %b, %x : vector<4xf32>
    %d = math.round %c : vector<4xf32>
    return %d : vector<4xf32>
  }

  // CHECK-LABEL: func.func @narrow
  // CHECK: %[[WIDE:.*]] = arith.extf %{{.*}} : bf16 to f32
  // CHECK: %[[ROOT:.*]] = math.sqrt %[[WIDE]] : f32
  // CHECK: arith.truncf %[[ROOT]] : f32 to bf16
  func.func @narrow(%x: bf16) -> bf16 {
    %y = math.sqrt %x : bf16
    return %y : bf16
  }

  // CHECK-LABEL: func.func @approximate
  // CHECK: %[[POWER:.*]] = math.exp %{{.*}} fastmath<afn>
  // CHECK: arith.select %{{.*}}, %{{.*}}, %[[POWER]]
  func.func @approximate(%x: f32) -> f32 {
    %y = math.exp %x fastmath<afn> : f32
    return %y : f32
  }
}
