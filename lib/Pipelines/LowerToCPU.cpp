//===- LowerToCPU.cpp - The llm-lower-to-cpu pipeline ---------------------===//

#include "LLMDialect/Conversion/Passes.h"
#include "LLMDialect/Pipelines/Pipelines.h"
#include "LLMDialect/Target/Passes.h"
#include "LLMDialect/Transforms/Passes.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/SCF/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

static void addCleanup(OpPassManager &pm) {
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
}

void llm::buildLowerToCPUPipeline(OpPassManager &pm) {
  DetectTargetPassOptions target;
  target.keepExisting = true;
  pm.addPass(createDetectTargetPass(target));
  pm.addPass(createInlinerPass());
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createConvertElementwiseToLinalgPass());

  // On tensors: decide what each kernel is.
  pm.addPass(createInsertChecksPass());
  pm.addPass(createNormalizeOpsPass());
  addCleanup(pm);
  pm.addPass(createHoistWeightsPass());
  pm.addPass(createSelectTilesPass());
  pm.addPass(createFormKernelsPass());
  addCleanup(pm);

  // On buffers: decide how it runs. Ops that are in no kernel become loops.
  pm.addPass(createConvertLLMToVectorPass());
  pm.addPass(createBufferizePass());
  pm.addPass(createConvertLinalgToParallelLoopsPass());
  pm.addPass(createForallToParallelLoopPass());
  addCleanup(pm);
  pm.addPass(createPlanMemoryPass());
  pm.addPass(createOutlineTasksPass());

  pm.addPass(createExpandMathPass());
  pm.addPass(memref::createExpandStridedMetadataPass());
  pm.addPass(createLowerAffinePass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertToLLVMPass());
  pm.addPass(createCSEPass());
}
