// RUN: llm-opt %s --llm-plan-memory --canonicalize --cse | FileCheck %s

func.func private @step(memref<?x8xf32>, memref<?x8xf32>)

// The third buffer takes the place of the first, so 16 rows need 2 x 512 bytes.
// The result has memory of its own.
// CHECK-LABEL: func.func @chain
// CHECK:         %[[SIZE:.*]] = arith.muli %{{.*}}, %c1024
// CHECK:         %[[ALL:.*]] = memref.alloc(%[[SIZE]]) : memref<?xi8>
// CHECK:         %[[A:.*]] = memref.view %[[ALL]][%c0]
// CHECK:         %[[B:.*]] = memref.view %[[ALL]]
// CHECK:         call @step(%[[A]], %[[B]])
// CHECK:         call @step(%[[B]], %[[A]])
// CHECK:         %[[RESULT:.*]] = memref.alloc(%arg0) : memref<?x8xf32>
// CHECK:         call @step(%[[A]], %[[RESULT]])
// CHECK-NEXT:    memref.dealloc %[[ALL]]
// CHECK-NEXT:    return %[[RESULT]]
func.func @chain(%n: index) -> memref<?x8xf32> {
  %a = memref.alloc(%n) : memref<?x8xf32>
  %b = memref.alloc(%n) : memref<?x8xf32>
  call @step(%a, %b) : (memref<?x8xf32>, memref<?x8xf32>) -> ()
  %c = memref.alloc(%n) : memref<?x8xf32>
  call @step(%b, %c) : (memref<?x8xf32>, memref<?x8xf32>) -> ()
  %d = memref.alloc(%n) : memref<?x8xf32>
  call @step(%c, %d) : (memref<?x8xf32>, memref<?x8xf32>) -> ()
  return %d : memref<?x8xf32>
}
