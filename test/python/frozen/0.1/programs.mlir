module attributes {llm.target = #llm.target<build = <triple = "x86_64-unknown-linux-gnu", cpu = "x86-64", features = "+64bit,+cmov,+cx8,+fxsr,+mmx,+nopl,+sse,+sse2,+x87">, host = <triple = "x86_64-unknown-linux-gnu", cpu = "x86-64", features = "+64bit,+cmov,+cx8,+fxsr,+mmx,+nopl,+sse,+sse2,+x87">, device = "vulkan:baseline", gpu = <api = "vulkan", features = "", max_threads = 128, max_shared_bytes = 16384, max_buffers = 4, max_buffer_bytes = 134217728, max_constant_bytes = 128>>, llm.weights = [#llm.stored_weight<name = "norm", type = tensor<32xf32>, source = #llm.file_view<file = "/frozen/weights.safetensors", tensor = "norm", stored = tensor<32xf32>, offset = 0, strides = [1]>>]} {
  func.func @norm(%arg0: memref<?x32xf32>, %arg1: memref<32xf32> {llm.weight_index = 0 : i64}) -> memref<?x32xf32> attributes {llm.entry = #llm.entry<name = "norm", signature = (tensor<?x32xf32>) -> tensor<?x32xf32>, mutable_inputs = []>} {
    %c0 = arith.constant 0 : index
    %dim = memref.dim %arg0, %c0 : memref<?x32xf32>
    %alloc = memref.alloc(%dim) {alignment = 64 : i64} : memref<?x32xf32>
    call @rms_norm_kernel(%arg0, %arg1, %alloc) : (memref<?x32xf32>, memref<32xf32>, memref<?x32xf32>) -> ()
    return %alloc : memref<?x32xf32>
  }
  func.func private @rms_norm_kernel(%arg0: memref<?x32xf32>, %arg1: memref<32xf32>, %arg2: memref<?x32xf32> {bufferization.access = "write"}) attributes {llm.kernel} {
    %c33554368 = arith.constant 33554368 : index
    %c1048573 = arith.constant 1048573 : index
    %c1048574 = arith.constant 1048574 : index
    %c1 = arith.constant 1 : index
    %c32 = arith.constant 32 : index
    %c0 = arith.constant 0 : index
    %dim = memref.dim %arg0, %c0 : memref<?x32xf32>
    %0 = arith.muli %dim, %c32 : index
    %reinterpret_cast = memref.reinterpret_cast %arg0 to offset: [0], sizes: [%0], strides: [1] : memref<?x32xf32> to memref<?xf32>
    %reinterpret_cast_0 = memref.reinterpret_cast %arg1 to offset: [0], sizes: [32], strides: [1] : memref<32xf32> to memref<32xf32, strided<[1]>>
    %dim_1 = memref.dim %arg2, %c0 : memref<?x32xf32>
    %1 = arith.muli %dim_1, %c32 : index
    %reinterpret_cast_2 = memref.reinterpret_cast %arg2 to offset: [0], sizes: [%1], strides: [1] : memref<?x32xf32> to memref<?xf32>
    %2 = arith.addi %dim_1, %c1048573 : index
    %3 = arith.divui %2, %c1048574 : index
    scf.for %arg3 = %c0 to %3 step %c1 {
      %4 = arith.muli %arg3, %c1048574 : index
      %5 = arith.subi %dim_1, %4 : index
      %6 = arith.minsi %5, %c1048574 : index
      %7 = arith.index_cast %4 : index to i32
      %8 = arith.index_cast %6 : index to i32
      %9 = arith.muli %arg3, %c33554368 : index
      %10 = arith.muli %6, %c32 : index
      %subview = memref.subview %reinterpret_cast_2[%9] [%10] [1] : memref<?xf32> to memref<?xf32, strided<[1], offset: ?>>
      %cast = memref.cast %subview : memref<?xf32, strided<[1], offset: ?>> to memref<?xf32, strided<[?], offset: ?>>
      %subview_3 = memref.subview %reinterpret_cast[%9] [%10] [1] : memref<?xf32> to memref<?xf32, strided<[1], offset: ?>>
      %cast_4 = memref.cast %subview_3 : memref<?xf32, strided<[1], offset: ?>> to memref<?xf32, strided<[?], offset: ?>>
      %cast_5 = memref.cast %reinterpret_cast_0 : memref<32xf32, strided<[1]>> to memref<?xf32, strided<[?], offset: ?>>
      llm.launch 0 groups(%6) buffers(%cast, %cast_4, %cast_5 : memref<?xf32, strided<[?], offset: ?>>, memref<?xf32, strided<[?], offset: ?>>, memref<?xf32, strided<[?], offset: ?>>) scalars(%7, %8)
    }
    return
  }
  gpu.module @norm.0 attributes {llm.program = #llm.program<id = 0, threads = 128, writes = [true, false, false], scalars = 2>} {
    gpu.func @main(%arg0: memref<?xf32>, %arg1: memref<?xf32>, %arg2: memref<?xf32>, %arg3: i32, %arg4: i32) workgroup(%arg5 : memref<128xf32, #gpu.address_space<workgroup>>) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
      %cst = arith.constant 1.000000e+00 : f32
      %cst_0 = arith.constant 2.500000e-01 : f32
      %cst_1 = arith.constant 3.200000e+01 : f32
      %c128 = arith.constant 128 : index
      %cst_2 = arith.constant 0.000000e+00 : f32
      %c0 = arith.constant 0 : index
      %c32 = arith.constant 32 : index
      %c1 = arith.constant 1 : index
      %0 = arith.index_cast %arg3 : i32 to index
      %block_id_x = gpu.block_id  x
      %thread_id_x = gpu.thread_id  x
      %1 = arith.addi %0, %block_id_x : index
      %2 = arith.subi %1, %0 : index
      %3 = arith.muli %2, %c32 : index
      %4 = scf.for %arg6 = %thread_id_x to %c32 step %c128 iter_args(%arg7 = %cst_2) -> (f32) {
        %11 = arith.addi %3, %arg6 : index
        %12 = memref.load %arg1[%11] : memref<?xf32>
        %13 = arith.mulf %12, %12 : f32
        %14 = arith.addf %arg7, %13 : f32
        scf.yield %14 : f32
      }
      %5 = arith.cmpi sge, %thread_id_x, %c0 : index
      scf.if %5 {
        memref.store %4, %arg5[%thread_id_x] : memref<128xf32, #gpu.address_space<workgroup>>
      }
      gpu.barrier
      %6 = scf.for %arg6 = %c0 to %c128 step %c1 iter_args(%arg7 = %cst_2) -> (f32) {
        %11 = memref.load %arg5[%arg6] : memref<128xf32, #gpu.address_space<workgroup>>
        %12 = arith.addf %arg7, %11 : f32
        scf.yield %12 : f32
      }
      %7 = arith.divf %6, %cst_1 : f32
      %8 = arith.addf %7, %cst_0 : f32
      %9 = math.sqrt %8 : f32
      %10 = arith.divf %cst, %9 : f32
      scf.for %arg6 = %thread_id_x to %c32 step %c128 {
        %11 = arith.addi %3, %arg6 : index
        %12 = memref.load %arg1[%11] : memref<?xf32>
        %13 = arith.mulf %12, %10 : f32
        %14 = memref.load %arg2[%arg6] : memref<?xf32>
        %15 = arith.mulf %13, %14 : f32
        memref.store %15, %arg0[%11] : memref<?xf32>
      }
      gpu.return
    }
  }
}

