//===- Import.cpp - Checkpoints into the llm dialect ----------------------===//

#include "LLMDialect/Import/Import.h"

#include "Families.h"
#include "GGUFModel.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::llm;
using llvm::Expected;

namespace {
struct Family {
  /// The `model_type` in config.json.
  StringLiteral name;
  void (*build)(Config &, ModelBuilder &);
};
} // namespace

static constexpr Family kFamilies[] = {{"gemma2", buildGemma2},
                                       {"gemma3", buildGemma3},
                                       {"gemma3_text", buildGemma3Text},
                                       {"gpt2", buildGPT2},
                                       {"gpt_neox", buildGPTNeoX},
                                       {"llama", buildLlama},
                                       {"ministral", buildMistral},
                                       {"mistral", buildMistral},
                                       {"phi3", buildPhi3},
                                       {"qwen2", buildQwen2},
                                       {"qwen3", buildQwen3},
                                       {"rwkv", buildRWKV}};

/// The type of the floats of a checkpoint whose tensors are not read.
static StringRef readDtype(const Config &config, const Storage &storage) {
  // MLC-LLM stores f32 as bf16.
  if (storage.isMLC)
    return storage.scheme.contains("f32") || storage.scheme.contains("bf16")
               ? "BF16"
               : "F16";
  static constexpr struct {
    StringLiteral name, dtype;
  } kDtypes[] = {{"float32", "F32"}, {"float16", "F16"}, {"bfloat16", "BF16"}};
  return config
      .choose(config.pick({"dtype", "torch_dtype"}), kDtypes, "float32")
      .dtype;
}

static SmallVector<int64_t> readEndTokens(const Config &config,
                                          StringRef folder, int64_t vocabulary,
                                          FirstError &errors) {
  SetVector<int64_t> tokens;
  std::string path = joinPath(folder, "generation_config.json");
  SmallVector<int64_t> generation;
  if (isPresent(path))
    generation = Config(path, errors).getTokens("eos_token_id");
  // The family's default would cut text short in a model that names its own.
  if (config.has("eos_token_id") ||
      (generation.empty() && !config.isNull("eos_token_id")))
    tokens.insert_range(config.getTokens("eos_token_id"));
  tokens.insert_range(
      config.getSection("text_config").getTokens("eos_token_id"));
  if (config.hasSection("conv_template"))
    tokens.insert_range(
        config.getSection("conv_template").getTokens("stop_token_ids"));
  tokens.insert_range(generation);
  // Small models often inherit an id that they cannot produce.
  return llvm::filter_to_vector(
      tokens, [&](int64_t token) { return token >= 0 && token < vocabulary; });
}

static Expected<int64_t> chooseMaxSeqLen(const ModelShape &shape,
                                         std::optional<int64_t> wanted,
                                         Location loc) {
  int64_t length = wanted.value_or(shape.positions);
  int64_t limit = shape.hasPositionTable ? shape.positions : kMaxSize;
  if (length < 1 || length > limit)
    return llvm::createStringError("max-seq-len must be from 1 to " +
                                   Twine(limit) + " for this model, but is " +
                                   Twine(length));
  if (length > shape.positions)
    emitWarning(loc) << "max-seq-len " << length << " exceeds the "
                     << shape.positions
                     << " positions that the model was trained for";
  return length;
}

Expected<OwningOpRef<ModuleOp>> llm::importModel(MLIRContext *context,
                                                 StringRef path,
                                                 const ImportOptions &options) {
  SmallString<256> folder;
  if (std::error_code code = llvm::sys::fs::real_path(path, folder))
    return makeFileError(path, code.message());
  FirstError errors;
  std::optional<GGUFModel> gguf;
  if (!llvm::sys::fs::is_directory(folder)) {
    if (!isGGUF(path))
      return makeFileError(
          path, "expected a folder that holds config.json, or a GGUF file");
    // A link keeps its name, which is how the files of a split model are found.
    folder = path;
    (void)llvm::sys::fs::make_absolute(folder);
    gguf = GGUFModel::open(folder, errors);
  }

  bool isMLC = Checkpoint::isMLC(folder);
  Config config = gguf ? Config(folder, std::move(gguf->settings), errors)
                       : Config(joinPath(folder, isMLC ? Checkpoint::kMLCConfig
                                                       : Checkpoint::kConfig),
                                errors);
  Storage storage = gguf    ? gguf->storage
                    : isMLC ? Storage::readMLC(config)
                            : Storage::readHuggingFace(config, folder, errors);
  const Family &family = config.choose("model_type", kFamilies);
  for (const Config &part : {config, config.getSection("text_config")}) {
    part.requireDefault("is_causal", true);
    part.requireDefault("per_layer_config", llvm::json::Object());
  }
  if (errors)
    return errors.get();
  Expected<Checkpoint> checkpoint =
      gguf ? std::move(gguf->checkpoint)
      : options.withWeights
          ? Checkpoint::open(folder)
          : Checkpoint::assume(folder, readDtype(config, storage));
  if (!checkpoint)
    return checkpoint.takeError();

  context
      ->loadDialect<LLMDialect, func::FuncDialect, linalg::LinalgDialect,
                    math::MathDialect, bufferization::BufferizationDialect>();
  Builder builder(context);
  Location loc = NameLoc::get(builder.getStringAttr(family.name));
  OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
  ModelBuilder model(*module, *checkpoint, storage, errors);
  Config mlcSettings = config.getSection("model_config");
  // MLC-LLM writes every size, so a family's defaults must not stand in for
  // all.
  if (isMLC)
    (void)mlcSettings.getSize("hidden_size");
  family.build(isMLC ? mlcSettings : config, model);
  const ModelShape &shape = model.getShape();
  SmallVector<int64_t> endTokens =
      readEndTokens(config, folder, shape.vocabulary, errors);
  errors.report(checkpoint->checkAllUsed());
  if (errors)
    return errors.get();
  Expected<int64_t> maxSeqLen = chooseMaxSeqLen(shape, options.maxSeqLen, loc);
  if (!maxSeqLen)
    return maxSeqLen.takeError();

  StringRef scheme = model.getQuantization();
  LLMDialect::ModelAttrHelper(context).setAttr(
      model.getFunction(),
      ModelAttr::get(
          context, family.name, builder.getStringAttr(folder), shape.vocabulary,
          *maxSeqLen, kPageSize, builder.getDenseI64ArrayAttr(endTokens),
          scheme.empty() ? StringAttr() : builder.getStringAttr(scheme),
          /*activations=*/{}, model.isRecurrent(), model.getShortContext()));
  if (failed(verify(*module)))
    return makeFileError(path, "the model is not valid in the llm dialect");
  return module;
}
