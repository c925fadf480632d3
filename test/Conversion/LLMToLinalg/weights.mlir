// A file with one tensor, whose bytes are "abcdefgh".
// RUN: printf '\066\0\0\0\0\0\0\0{"w":{"dtype":"F16","shape":[4],"data_offsets":[0,8]}}abcdefgh' > %t.safetensors
// RUN: sed 's|/FILE|%t.safetensors|' %s > %t.mlir

// RUN: llm-opt %s --convert-llm-to-linalg | FileCheck %s --check-prefix=KEEP
// KEEP-COUNT-2: llm.weight

// RUN: llm-opt %s --convert-llm-to-linalg=weights=arguments | FileCheck %s --check-prefix=ARGUMENTS
// ARGUMENTS: @f(%arg0: i1, %arg1: tensor<4xf16> {llm.source = {file = "/FILE", tensor = "w"}})
// ARGUMENTS-NEXT: return %arg1, %arg1

// RUN: llm-opt %t.mlir --convert-llm-to-linalg=weights=resources | FileCheck %s --check-prefix=RESOURCES
// RESOURCES-COUNT-2: arith.constant dense_resource<w> : tensor<4xf16>
// RESOURCES: w: "0x080000006162636465666768"

// RUN: not llm-opt %s --convert-llm-to-linalg=weights=resources 2>&1 | FileCheck %s --check-prefix=MISSING
// MISSING: error: '/FILE':

// RUN: sed 's/4xf16/2xf32/g' %t.mlir | not llm-opt --convert-llm-to-linalg=weights=resources 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TYPE
// TYPE: error: {{.*}}safetensors': {{.*}}'w'

// RUN: not llm-opt %s --convert-llm-to-linalg=weights=inline 2>&1 | FileCheck %s --check-prefix=OPTION
// OPTION: error: unknown weights option 'inline'; use keep, arguments or resources

func.func @f(%unused: i1) -> (tensor<4xf16>, tensor<4xf16>) {
  %a = llm.weight "/FILE" "w" : tensor<4xf16>
  %b = llm.weight "/FILE" "w" : tensor<4xf16>
  return %a, %b : tensor<4xf16>, tensor<4xf16>
}
