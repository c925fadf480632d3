//===- Builder.cpp - Making types, attributes and ops ---------------------===//
//
// Types, attributes and values are plain handles. Python's side keeps each with
// the builder that made it.
//
//===----------------------------------------------------------------------===//

#include "Compiler.h"

#include "LLMDialect/CAPI/Dialect.h"
#include "mlir-c/BuiltinAttributes.h"
#include "mlir-c/BuiltinTypes.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>

namespace llm::python {
namespace {

/// Empty for a size that is known only at run time.
using Size = std::optional<int64_t>;
using Attributes = std::vector<std::pair<std::string, MlirAttribute>>;

template <typename Handle>
Handle notNull(Handle handle) {
  require(handle.ptr);
  return handle;
}

/// The sizes of a tensor or a quantized matrix, or of one token in a cache.
std::vector<Size> getShape(MlirType type) {
  if (mlirTypeIsALLMQuantized(type))
    return {mlirLLMQuantizedTypeGetRows(type),
            mlirLLMQuantizedTypeGetColumns(type)};
  if (mlirTypeIsALLMKVCache(type))
    return {mlirLLMKVCacheTypeGetNumHeads(type),
            mlirLLMKVCacheTypeGetHeadSize(type)};
  std::vector<Size> shape;
  if (mlirTypeIsARankedTensor(type))
    for (intptr_t axis = 0; axis < mlirShapedTypeGetRank(type); ++axis)
      shape.push_back(mlirShapedTypeIsDynamicDim(type, axis)
                          ? Size()
                          : mlirShapedTypeGetDimSize(type, axis));
  return shape;
}

struct Builder {
  explicit Builder(const std::shared_ptr<IRContext> &owner)
      : location(mlirLocationUnknownGet(owner->get())),
        module(owner, mlirModuleCreateEmpty(location)) {}

  MlirContext getContext() const { return module.context->get(); }

  void checkOrEmit(bool condition, const std::string &message) const {
    if (!condition)
      mlirEmitError(location, message.c_str());
    require(condition);
  }

  MlirAttribute getString(const nb::bytes &text) const {
    return mlirStringAttrGet(getContext(), toRef(text));
  }

  MlirType getTensorType(const std::vector<Size> &shape,
                         MlirType element) const {
    std::vector<int64_t> sizes;
    for (Size size : shape)
      sizes.push_back(size.value_or(mlirShapedTypeGetDynamicSize()));
    return notNull(mlirRankedTensorTypeGetChecked(location, std::ssize(sizes),
                                                  sizes.data(), element, {}));
  }

  MlirOperationState startOp(const std::string &name) const {
    mlirContextGetOrLoadDialect(
        getContext(), toRef(std::string_view(name).substr(0, name.find('.'))));
    checkOrEmit(mlirContextIsRegisteredOperation(getContext(), toRef(name)),
                "there is no op '" + name + "'");
    return mlirOperationStateGet(toRef(name), location);
  }

  /// Appends an op to the current function, unless it fails to verify.
  std::vector<MlirValue> addOp(const std::string &name,
                               const std::vector<MlirValue> &operands,
                               const std::vector<MlirType> &types,
                               const Attributes &attributes) {
    MlirOperationState state = startOp(name);
    mlirOperationStateAddOperands(&state, std::ssize(operands),
                                  operands.data());
    mlirOperationStateAddResults(&state, std::ssize(types), types.data());
    std::unique_ptr<void, void (*)(void *)> guard(
        mlirOperationCreate(&state).ptr,
        [](void *op) { mlirOperationDestroy({op}); });
    MlirOperation op{guard.get()};
    mlirBlockAppendOwnedOperation(body, op);
    for (const auto &[key, value] : attributes) {
      mlirOperationSetAttributeByName(op, toRef(key), value);
      // An op drops an attribute of the wrong kind without a word.
      checkOrEmit(mlirAttributeEqual(
                      mlirOperationGetAttributeByName(op, toRef(key)), value),
                  "'" + name + "' cannot have " + key + " = " +
                      print(mlirAttributePrint, value));
    }
    require(mlirOperationVerify(op));
    guard.release();

    std::vector<MlirValue> results;
    for (intptr_t index = 0; index < std::ssize(types); ++index)
      results.push_back(mlirOperationGetResult(op, index));
    return results;
  }

  std::vector<MlirValue> beginFunction(const nb::bytes &name,
                                       std::vector<MlirType> types) {
    const std::string opName = "func.func";
    MlirOperationState state = startOp(opName);
    std::vector<MlirLocation> locations(types.size(), location);
    body = mlirBlockCreate(std::ssize(types), types.data(), locations.data());
    MlirRegion region = mlirRegionCreate();
    mlirRegionAppendOwnedBlock(region, body);
    mlirOperationStateAddOwnedRegions(&state, 1, &region);
    MlirOperation function = mlirOperationCreate(&state);
    mlirOperationSetAttributeByName(function, toRef("sym_name"),
                                    getString(name));
    mlirBlockAppendOwnedOperation(mlirModuleGetBody(module.module), function);

    inputs = std::move(types);
    std::vector<MlirValue> arguments;
    for (intptr_t index = 0; index < std::ssize(inputs); ++index)
      arguments.push_back(mlirBlockGetArgument(body, index));
    return arguments;
  }

  void endFunction(const std::vector<MlirValue> &results) {
    std::vector<MlirType> types;
    for (MlirValue result : results)
      types.push_back(mlirValueGetType(result));
    MlirType type =
        mlirFunctionTypeGet(getContext(), std::ssize(inputs), inputs.data(),
                            std::ssize(types), types.data());
    mlirOperationSetAttributeByName(mlirBlockGetParentOperation(body),
                                    toRef("function_type"),
                                    mlirTypeAttrGet(type));
    addOp("func.return", results, {}, {});
  }

  MlirLocation location;
  Module module;
  MlirBlock body{};
  std::vector<MlirType> inputs;
};

void bindTypes(nb::class_<Builder> &builder) {
  builder.def("tensor_type", &Builder::getTensorType)
      .def("parse_type",
           [](Builder &self, const std::string &text) {
             return notNull(mlirTypeParseGet(self.getContext(), toRef(text)));
           })
      .def("quantized_type",
           [](Builder &self, int64_t rows, int64_t columns,
              const std::string &name) {
             MlirAttribute scheme =
                 notNull(mlirLLMSchemeAttrGet(self.location, toRef(name)));
             return notNull(
                 mlirLLMQuantizedTypeGet(self.location, rows, columns, scheme));
           })
      .def("kv_cache_type", [](Builder &self, int64_t heads, int64_t size,
                               MlirType element, int64_t pageSize) {
        return notNull(mlirLLMKVCacheTypeGet(self.location, heads, size,
                                             element, pageSize));
      });
}

void bindAttributes(nb::class_<Builder> &builder) {
  builder.def("string", &Builder::getString)
      .def("parse_attribute",
           [](Builder &self, const std::string &text) {
             return notNull(
                 mlirAttributeParseGet(self.getContext(), toRef(text)));
           })
      .def("f32",
           [](Builder &self, double value) {
             MlirContext context = self.getContext();
             return mlirFloatAttrDoubleGet(context, mlirF32TypeGet(context),
                                           value);
           })
      .def("f32_array",
           [](Builder &self, const std::vector<float> &values) {
             return mlirDenseF32ArrayGet(self.getContext(), std::ssize(values),
                                         values.data());
           })
      .def("dense", [](Builder &, MlirType type, const nb::bytes &data) {
        return notNull(
            mlirDenseElementsAttrRawBufferGet(type, data.size(), data.data()));
      });
}

} // namespace

void bindBuilder(nb::module_ &module) {
  nb::class_<MlirType>(module, "Type")
      .def("__str__", [](MlirType self) { return print(mlirTypePrint, self); })
      .def_prop_ro("shape", getShape)
      .def_prop_ro("element", [](MlirType self) {
        return mlirTypeIsAShaped(self) ? mlirShapedTypeGetElementType(self)
                                       : self;
      });
  nb::class_<MlirAttribute> attribute(module, "Attribute");
  nb::class_<MlirValue>(module, "Value").def_prop_ro("type", mlirValueGetType);

  nb::class_<Builder> builder(module, "Builder");
  builder.def(nb::init<const std::shared_ptr<IRContext> &>())
      .def("locate",
           [](Builder &self, const nb::bytes &file, unsigned line) {
             self.location = mlirLocationFileLineColGet(self.getContext(),
                                                        toRef(file), line, 1);
           })
      .def("begin_function", &Builder::beginFunction)
      .def("add_op", &Builder::addOp)
      .def("end_function", &Builder::endFunction)
      .def("finish", [](Builder &self) {
        require(mlirOperationVerify(self.module.getOperation()));
        return self.module.clone();
      });
  bindTypes(builder);
  bindAttributes(builder);
}

} // namespace llm::python
