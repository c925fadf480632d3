//===- Functions.cpp - Calling compiled functions on arrays ---------------===//

#include "Runtime.h"

#include <algorithm>
#include <span>

namespace llm::python {
namespace {

using Code = nb::dlpack::dtype_code;
using Input = nb::ndarray<nb::ro>;

/// A smaller result is copied. That is as quick as a lease, and many leases
/// would slow the runtime's allocator.
constexpr size_t minLeaseBytes = 16 << 10;

Code getCode(LlmDType dtype) {
  switch (dtype) {
  case LLM_F16:
  case LLM_F32:
  case LLM_F64:
    return Code::Float;
  case LLM_I1:
    return Code::Bool;
  case LLM_I8:
  case LLM_I16:
  case LLM_I32:
  case LLM_I64:
    return Code::Int;
  case LLM_BF16:
    return Code::Bfloat;
  case LLM_F8E4M3FN:
    return Code::Float8_E4M3FN;
  case LLM_F8E5M2:
    return Code::Float8_E5M2;
  case LLM_F8E4M3FNUZ:
    return Code::Float8_E4M3FNUZ;
  case LLM_F8E5M2FNUZ:
    return Code::Float8_E5M2FNUZ;
  case LLM_F8E8M0FNU:
    return Code::Float8_E8M0FNU;
  case LLM_F4E2M1FN:
  case LLM_I4:
    // DLPack packs two of these into a byte.
    break;
  }
  return Code::UInt;
}

nb::dlpack::dtype getDLPackType(LlmDType dtype, Code code) {
  return {static_cast<uint8_t>(code),
          static_cast<uint8_t>(8 * llmDTypeGetBytes(dtype)), 1};
}

/// A type that NumPy lacks travels as unsigned integers of its width.
nb::dlpack::dtype getNumPyType(LlmDType dtype) {
  Code code = getCode(dtype);
  bool isKnown = code == Code::Float || code == Code::Int || code == Code::Bool;
  return getDLPackType(dtype, isKnown ? code : Code::UInt);
}

bool isRowMajor(const Input &array) {
  int64_t stride = 1;
  for (size_t axis = array.ndim(); axis-- > 0;) {
    if (array.shape(axis) != 1 && array.stride(axis) != stride)
      return array.size() == 0;
    stride *= static_cast<int64_t>(array.shape(axis));
  }
  return true;
}

/// What is wrong with `array` that the runtime cannot see, or null.
const char *findFault(const Input &array, LlmDType dtype) {
  if (array.device_type() != nb::device::cpu::value)
    return "is not in the host's memory";
  if (array.dtype() != getDLPackType(dtype, getCode(dtype)) &&
      array.dtype() != getNumPyType(dtype))
    return "has another element type";
  if (array.ndim() > LLM_MAX_RANK)
    return "has too many axes";
  if (!isRowMajor(array))
    return "is not contiguous in row-major order; numpy.ascontiguousarray "
           "makes a copy that is";
  if (reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() != 0)
    return "is not aligned to its elements";
  return nullptr;
}

class Function {
public:
  Function(Context &context, std::string name, std::vector<bool> isMutable)
      : context(context), name(std::move(name)),
        isMutable(std::move(isMutable)) {
    check(llmBundleGetSignature(context.bundle.get(), this->name.c_str(),
                                &signature));
    this->isMutable.resize(signature.inputCount);
  }

  nb::list call(const nb::tuple &arguments) {
    if (arguments.size() != isMutable.size())
      raiseError("'" + name + "' has " + std::to_string(isMutable.size()) +
                 " input(s), not " + std::to_string(arguments.size()));
    std::vector<Input> arrays(arguments.size());
    std::vector<LlmTensor> inputs, outputs(signature.outputCount);
    for (size_t index = 0; index < arrays.size(); ++index)
      inputs.push_back(borrow(index, arguments[index], arrays[index]));

    context.run([&] {
      return llmContextCall(context.context.get(), name.c_str(), inputs.data(),
                            std::ssize(inputs), outputs.data(),
                            std::ssize(outputs));
    });
    nb::list results;
    for (const LlmTensor &output : outputs)
      results.append(makeResult(output, arguments, inputs));
    return results;
  }

private:
  /// Describes `argument`, whose memory `array` then holds on to.
  LlmTensor borrow(size_t index, nb::handle argument, Input &array) const {
    LlmDType dtype = signature.inputs[index].dtype;
    const char *fault = "cannot be shared through DLPack";
    if (nb::try_cast(argument, array, /*convert=*/false))
      fault = findFault(array, dtype);
    if (nb::ndarray<> writable;
        !fault && isMutable[index] && !nb::try_cast(argument, writable, false))
      fault = "is read-only, and the function updates it in place";
    if (fault) {
      nb::str given(nb::getattr(argument, "dtype", nb::inst_name(argument)));
      raiseError("input " + std::to_string(index) + " of '" + name +
                 "' must be an array of " + llmDTypeGetName(dtype) +
                 ", and the one given (" + given.c_str() + ") " + fault);
    }
    LlmTensor tensor{dtype, static_cast<int32_t>(array.ndim()), {}};
    tensor.buffer.data = const_cast<void *>(array.data());
    std::copy_n(array.shape_ptr(), tensor.rank, tensor.buffer.shape);
    return tensor;
  }

  /// An array that stays valid whatever the context does next.
  nb::object makeResult(const LlmTensor &output, const nb::tuple &arguments,
                        std::span<const LlmTensor> inputs) const {
    size_t shape[LLM_MAX_RANK], bytes = llmDTypeGetBytes(output.dtype);
    for (int axis = 0; axis < output.rank; ++axis)
      bytes *= shape[axis] = output.buffer.shape[axis];
    auto wrap = [&](void *data, nb::handle owner) -> nb::object {
      return nb::ndarray<nb::numpy>(data, output.rank, shape, owner, nullptr,
                                    getNumPyType(output.dtype))
          .cast();
    };

    void *data = output.buffer.data;
    for (size_t index = 0; index < inputs.size(); ++index)
      if (isMutable[index] && inputs[index].buffer.data == data)
        return wrap(data, arguments[index]);
    LlmLease *lease = nullptr;
    if (bytes >= minLeaseBytes)
      check(llmContextLeaseOutput(context.context.get(), data, &lease));
    if (lease)
      return wrap(data, nb::capsule(lease, [](void *lease) noexcept {
                    llmLeaseDestroy(static_cast<LlmLease *>(lease));
                  }));
    Allocation copy(bytes);
    std::copy_n(static_cast<char *>(data), bytes,
                static_cast<char *>(copy.data));
    return wrap(copy.data, copy.owner);
  }

  Context &context;
  std::string name;
  std::vector<bool> isMutable;
  LlmSignature signature{};
};

} // namespace

void bindFunctions(nb::module_ &module) {
  nb::class_<Function>(module, "Function")
      .def(nb::init<Context &, std::string, std::vector<bool>>(),
           nb::keep_alive<1, 2>())
      .def("call", &Function::call);
}

} // namespace llm::python
