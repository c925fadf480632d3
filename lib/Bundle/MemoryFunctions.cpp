//===- MemoryFunctions.cpp - Freestanding memcpy and its kin --------------===//

#include "Codegen.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

namespace {
using namespace llvm;

/// Builds a function `void *(void *destination, Source, size_t bytes)`, or one
/// without the middle argument if `source` is null.
class MemoryFunction : public IRBuilder<> {
public:
  /// Internal linkage keeps it from replacing libc's in a program that links
  /// the object statically.
  MemoryFunction(Module &module, StringRef name, Type *source)
      : IRBuilder(module.getContext()) {
    SmallVector<Type *> inputs = {getPtrTy(), source, getInt64Ty()};
    erase(inputs, nullptr);
    auto *type = FunctionType::get(getPtrTy(), inputs, /*isVarArg=*/false);
    function = Function::Create(type, Function::InternalLinkage, "", module);
    if (GlobalValue *existing = module.getNamedValue(name)) {
      if (existing->isDeclaration()) {
        existing->replaceAllUsesWith(function);
        existing->eraseFromParent();
      } else {
        existing->setName(name + ".user");
      }
    }
    function->setName(name);
    function->addFnAttr("no-builtins");
    function->setDoesNotThrow();
    SetInsertPoint(createBlock());
  }

  Value *getDestination() const { return function->getArg(0); }
  Value *getSource() const { return function->getArg(1); }
  BasicBlock *createBlock() {
    return BasicBlock::Create(getContext(), "", function);
  }

  /// Stores `getChunk(type, offset)` over the destination in ever smaller
  /// steps, and returns.
  void fill(bool backward,
            function_ref<Value *(VectorType *, Value *)> getChunk) {
    Value *bytes = std::prev(function->arg_end()), *done = getInt64(0);
    for (unsigned width : {64, 8, 1}) {
      BasicBlock *before = GetInsertBlock(), *test = createBlock(),
                 *body = createBlock(), *after = createBlock();
      CreateBr(test);
      SetInsertPoint(test);
      PHINode *current = CreatePHI(getInt64Ty(), 2);
      Value *next = CreateAdd(current, getInt64(width));
      current->addIncoming(done, before);
      current->addIncoming(next, body);
      CreateCondBr(CreateICmpULE(next, bytes), body, after);

      SetInsertPoint(body);
      Value *offset = backward ? CreateSub(bytes, next) : current;
      Value *chunk = getChunk(FixedVectorType::get(getInt8Ty(), width), offset);
      CreateAlignedStore(chunk, CreatePtrAdd(getDestination(), offset),
                         Align(1));
      CreateBr(test);
      SetInsertPoint(after);
      done = current;
    }
    CreateRet(getDestination());
  }

  void copy(bool backward) {
    fill(backward, [&](VectorType *type, Value *offset) {
      return CreateAlignedLoad(type, CreatePtrAdd(getSource(), offset),
                               Align(1));
    });
  }

private:
  Function *function;
};
} // namespace

void mlir::llm::defineMemoryFunctions(llvm::Module &module) {
  llvm::Type *pointer = llvm::PointerType::getUnqual(module.getContext());
  MemoryFunction(module, "memcpy", pointer).copy(/*backward=*/false);

  MemoryFunction move(module, "memmove", pointer);
  llvm::BasicBlock *forward = move.createBlock(),
                   *backward = move.createBlock();
  move.CreateCondBr(move.CreateICmpULE(move.getDestination(), move.getSource()),
                    forward, backward);
  for (llvm::BasicBlock *block : {forward, backward}) {
    move.SetInsertPoint(block);
    move.copy(block == backward);
  }

  MemoryFunction set(module, "memset",
                     llvm::Type::getInt32Ty(module.getContext()));
  llvm::Value *byte = set.CreateTrunc(set.getSource(), set.getInt8Ty());
  set.fill(/*backward=*/false, [&](llvm::VectorType *type, llvm::Value *) {
    return set.CreateVectorSplat(type->getElementCount(), byte);
  });

  const llvm::Triple &triple = module.getTargetTriple();
  if (triple.isOSDarwin())
    MemoryFunction(module, triple.isX86() ? "__bzero" : "bzero", nullptr)
        .fill(/*backward=*/false, [](llvm::VectorType *type, llvm::Value *) {
          return llvm::Constant::getNullValue(type);
        });
}
