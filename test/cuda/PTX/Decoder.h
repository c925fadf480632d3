// Turns statements into operations. Each family of instructions has a function
// that reads a statement's modifiers and operands through the Decoder.

#ifndef LLM_TEST_CUDA_PTX_DECODER_H
#define LLM_TEST_CUDA_PTX_DECODER_H

#include "PTX/Machine.h"

namespace fakecuda {

constexpr Type b32{Kind::Bits, 32};

class Decoder {
public:
  Decoder(const ModuleSyntax &module, const Entry &entry,
          const Globals &globals);
  Kernel decode() &&;

  /// The opcode up to its first dot.
  std::string_view name;

  // A modifier that nothing takes makes the instruction unknown.
  bool take(std::string_view modifier);
  /// Gives the modifier taken, or an empty string.
  std::string_view takeAny(std::initializer_list<std::string_view> choices);
  void expect(std::initializer_list<std::string_view> all);
  /// Takes the modifier that starts with `prefix`, and gives the rest of it.
  std::string_view takeSuffix(std::string_view prefix);
  /// The first type that has not been taken.
  std::optional<Type> peekType() const;
  Type takeType();
  Space takeSpace();
  /// One of rn, rz, rm and rp, or with `integral` one of rni, rzi, rmi and rpi.
  std::optional<Rounding> takeRounding(bool integral = false);
  /// Takes the memory order and the scope. The double is sequentially
  /// consistent.
  void takeOrdering();
  /// Takes the cache hints, and gives the number of operands that they add.
  unsigned takeCacheHints();

  unsigned getOperandCount() const { return statement->operands.size(); }
  /// A register, a variable's address or a literal of `type`.
  Register getRegister(unsigned operand, Type type = b32);
  /// Those of `{a, b}` or `a|b`.
  std::vector<Register> getRegisters(unsigned operand, Type type = b32);
  bool isNegated(unsigned operand) const;
  bool isPredicate(unsigned operand) { return getRegister(operand).predicate; }
  int64_t getLiteral(unsigned operand) const;
  Address getAddress(unsigned operand);
  unsigned getLabel(unsigned operand) const;
  /// The labels of a list of .branchtargets.
  std::vector<unsigned> getTargets(unsigned operand) const;
  Register getConstant(uint64_t value);

  /// Notes that the sums of an unfinished wgmma can get into `reg`.
  void addSumRegister(Register reg);

  /// Fails unless the module's .target and .version are at least these.
  void require(unsigned capability, unsigned version = 0) const;
  void requireSM90a() const;
  [[noreturn]] void failUnknown() const;

private:
  void placeVariables(const Globals &globals);
  Instruction decodeStatement();
  const Operand &getOperand(unsigned operand) const;
  Register resolve(const Term &term, Type type);
  std::optional<Register> findRegister(std::string_view text);
  const Scope &findScopeOfLabel(std::string_view text) const;
  Register addRegister(Type type);

  const ModuleSyntax &module;
  const Entry &entry;
  Kernel kernel;
  Globals addresses;
  /// For each scope, the registers that have been used.
  std::vector<std::unordered_map<std::string_view, Register>> registers;
  std::unordered_map<uint64_t, Register> constants;
  const Statement *statement = nullptr;
  std::vector<std::string_view> modifiers;
};

// Each gives no operation for an instruction of another family.
Operation decodeMove(Decoder &decoder);
Operation decodeInteger(Decoder &decoder);
Operation decodeFloat(Decoder &decoder);
Operation decodeConversion(Decoder &decoder);
Operation decodeMemory(Decoder &decoder);
Operation decodeControl(Decoder &decoder);
Operation decodeCollective(Decoder &decoder);
Operation decodeAsync(Decoder &decoder);
Operation decodeMatrix(Decoder &decoder);
Operation decodeWarpGroup(Decoder &decoder);

inline Flow doNothing(Warp &) { return Flow::Next; }

} // namespace fakecuda

#endif // LLM_TEST_CUDA_PTX_DECODER_H
