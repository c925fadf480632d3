// RUN: llm-opt %s --split-input-file --verify-diagnostics --allow-unregistered-dialect \
// RUN:   --llm-detect-target=device=vulkan:baseline --llm-legalize-dtypes=quiet -o /dev/null

gpu.module @m {
  func.func @doubles(%x: f32) -> f32 {
    // expected-error @+1 {{'arith.extf' op uses 'f64', which vulkan:baseline lacks}}
    %wide = arith.extf %x : f32 to f64
    %root = math.sqrt %wide : f64
    %y = arith.truncf %root : f64 to f32
    return %y : f32
  }
}

// -----

gpu.module @m {
  func.func @wide_power(%x: i64) -> i64 {
    // expected-error @+1 {{'math.ipowi' op uses 'i64', which vulkan:baseline lacks}}
    %y = math.ipowi %x, %x : i64
    return %y : i64
  }
}

// -----

func.func @unknown(%x: bf16) {
  // expected-error @+1 {{'other.op' op uses 'bf16', which}}
  "other.op"(%x) : (bf16) -> ()
  return
}

// -----

func.func @mode(%x: f32) -> bf16 {
  // expected-error @+1 {{rounds to 'bf16' in the mode upward, but only to_nearest_even is emulated}}
  %y = arith.truncf %x upward : f32 to bf16
  return %y : bf16
}

// -----

gpu.module @m {
  func.func @size(%buffer: memref<?xi8>, %axis: index) -> index {
    // expected-error @+2 {{cannot work on 'memref<?xi8>', which vulkan:baseline stores as 'memref<?xi32>'}}
    // expected-note @+1 {{pass it as a value}}
    %size = memref.dim %buffer, %axis : memref<?xi8>
    return %size : index
  }
}

// -----

gpu.module @m {
  // expected-error @+1 {{only dense ranked memrefs of scalars can be packed}}
  func.func private @strided(memref<4xi16, strided<[2]>>)
}

// -----

gpu.module @m {
  func.func @atomic(%buffer: memref<?xi8>, %i: index, %x: i8) {
    // expected-error @+1 {{'memref.atomic_rmw' op cannot work on 'memref<?xi8>'}}
    %old = memref.atomic_rmw addi %x, %buffer[%i] : (i8, memref<?xi8>) -> i8
    return
  }
}

// -----

gpu.module @m {
  // expected-error @+1 {{has no data that could be converted}}
  memref.global @elided : memref<8xi8> = dense_resource<__elided__>
}
