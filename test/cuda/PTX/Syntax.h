// A PTX module as it is written. Its strings point into the text.

#ifndef LLM_TEST_CUDA_PTX_SYNTAX_H
#define LLM_TEST_CUDA_PTX_SYNTAX_H

#include "PTX/Numbers.h"

#include <unordered_map>
#include <vector>

namespace fakecuda {

enum class Space : uint8_t { Generic, Global, Shared, Local, Parameter };

/// A name or a number, with what may be written around it: `!p`, `-1`, `x+4`.
struct Term {
  std::string_view text;
  bool negated = false;
  int64_t offset = 0;
};

struct Operand {
  /// One, or those of `{a, b}` or `a|b`.
  std::vector<Term> terms;
  bool isAddress = false;
};

struct Statement {
  unsigned line, scope;
  Term guard;
  std::string_view opcode;
  std::vector<Operand> operands;
};

struct Variable {
  std::string_view name;
  Space space;
  /// 0 for the array of dynamic shared memory.
  unsigned bytes;
  unsigned alignment;
  std::vector<uint8_t> initial;
};

/// What a pair of braces declares.
struct Scope {
  /// The function's body is scope 0, and its own parent.
  unsigned parent;
  /// By name; `%r<9>` is under `%r`.
  std::unordered_map<std::string_view, Type> registers;
  /// The statement that each label precedes.
  std::unordered_map<std::string_view, unsigned> labels;
  /// The lists of .branchtargets.
  std::unordered_map<std::string_view, std::vector<std::string_view>> targets;
};

struct Entry {
  std::string_view name;
  /// The parameters, in order, and the variables of the body.
  std::vector<Variable> variables;
  unsigned maxThreads = 1024, requiredThreads = 0;
  std::vector<Scope> scopes;
  std::vector<Statement> statements;
};

struct Target {
  /// 86 for sm_86.
  unsigned capability = 0;
  /// Whether it is like sm_90a, whose code runs on no later GPU.
  bool specific = false;
};

struct ModuleSyntax {
  /// 78 for version 7.8.
  unsigned version = 0;
  Target target;
  std::vector<Variable> variables;
  std::vector<Entry> entries;
};

ModuleSyntax parsePTX(std::string_view text);

/// The bits of a literal, as an operand of `type`.
uint64_t parseLiteral(const Term &term, Type type);

} // namespace fakecuda

#endif // LLM_TEST_CUDA_PTX_SYNTAX_H
