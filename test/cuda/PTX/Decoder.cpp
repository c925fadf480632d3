#include "PTX/Decoder.h"

#include <algorithm>

using namespace fakecuda;

Kernel fakecuda::decodeKernel(const ModuleSyntax &module, const Entry &entry,
                              const Globals &globals) {
  return Decoder(module, entry, globals).decode();
}

Decoder::Decoder(const ModuleSyntax &module, const Entry &entry,
                 const Globals &globals)
    : module(module), entry(entry), registers(entry.scopes.size()) {
  kernel.name = entry.name;
  kernel.maxThreads = entry.maxThreads;
  kernel.requiredThreads = entry.requiredThreads;
  placeVariables(globals);
  int row = 0;
  for (std::string_view special : specialRegisters)
    registers[0][special] = {row++};
}

void Decoder::placeVariables(const Globals &globals) {
  addresses = globals;
  auto place = [&](const Variable &variable, unsigned &size, unsigned start) {
    unsigned offset = (size + variable.alignment - 1) & -variable.alignment;
    size = offset + variable.bytes;
    addresses[variable.name] = start + offset;
    return offset;
  };
  // Dynamic shared memory follows the static.
  for (bool dynamic : {false, true})
    for (const auto *variables : {&module.variables, &entry.variables})
      for (const Variable &variable : *variables) {
        if (dynamic != !variable.bytes)
          continue;
        if (variable.space == Space::Shared)
          place(variable, kernel.staticSharedBytes, sharedStart);
        else if (variable.space == Space::Local)
          place(variable, kernel.localBytes, 0);
        else if (variable.space == Space::Parameter)
          kernel.parameters.push_back(
              {place(variable, kernel.parameterBytes, 0), variable.bytes});
      }
}

Kernel Decoder::decode() && {
  for (const Statement &next : entry.statements) {
    statement = &next;
    try {
      kernel.code.push_back(decodeStatement());
    } catch (const Error &error) {
      fail(error.result, "PTX line %u: %s: %s", next.line,
           std::string(next.opcode).c_str(), error.message.c_str());
    }
  }
  kernel.code.push_back({[](Warp &) { return Flow::Exit; }, {}, false, 0});
  std::vector<int> &rows = kernel.sumRows;
  std::sort(rows.begin(), rows.end());
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  return std::move(kernel);
}

Instruction Decoder::decodeStatement() {
  std::string_view rest = statement->opcode;
  name = rest.substr(0, rest.find('.'));
  modifiers.clear();
  for (rest.remove_prefix(name.size()); !rest.empty();
       rest.remove_prefix(modifiers.back().size() + 1))
    modifiers.push_back(rest.substr(1, rest.find('.', 1) - 1));

  Instruction instruction{{}, {}, statement->guard.negated, statement->line};
  if (!statement->guard.text.empty())
    instruction.guard = resolve(statement->guard, b32);
  for (auto family : {decodeMove, decodeMemory, decodeConversion, decodeControl,
                      decodeCollective, decodeAsync, decodeMatrix,
                      decodeWarpGroup, decodeInteger, decodeFloat})
    if ((instruction.run = family(*this)))
      break;
  if (!instruction.run || !modifiers.empty())
    failUnknown();
  return instruction;
}

void Decoder::failUnknown() const {
  fail(Result::InvalidPTX, "unknown instruction");
}

void Decoder::require(unsigned capability, unsigned version) const {
  if (module.target.capability < capability)
    fail(Result::InvalidPTX, "needs .target sm_%u or later", capability);
  if (module.version < version)
    fail(Result::InvalidPTX, "needs .version %u.%u or later", version / 10,
         version % 10);
}

void Decoder::requireSM90a() const {
  if (module.target.capability != 90 || !module.target.specific)
    fail(Result::InvalidPTX, "needs .target sm_90a");
  require(90, 80);
}

//===----------------------------------------------------------------------===//
// Modifiers
//===----------------------------------------------------------------------===//

bool Decoder::take(std::string_view modifier) {
  auto found = std::find(modifiers.begin(), modifiers.end(), modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

std::string_view
Decoder::takeAny(std::initializer_list<std::string_view> choices) {
  for (std::string_view choice : choices)
    if (take(choice))
      return choice;
  return {};
}

void Decoder::expect(std::initializer_list<std::string_view> all) {
  for (std::string_view modifier : all)
    if (!take(modifier))
      failUnknown();
}

std::string_view Decoder::takeSuffix(std::string_view prefix) {
  for (std::string_view modifier : modifiers)
    if (modifier.starts_with(prefix) && take(modifier))
      return modifier.substr(prefix.size());
  failUnknown();
}

std::optional<Type> Decoder::peekType() const {
  for (std::string_view modifier : modifiers)
    if (std::optional<Type> type = Type::parse(modifier))
      return type;
  return std::nullopt;
}

Type Decoder::takeType() {
  for (std::string_view modifier : modifiers)
    if (std::optional<Type> type = Type::parse(modifier)) {
      take(modifier);
      return *type;
    }
  failUnknown();
}

Space Decoder::takeSpace() {
  if (take("global") || take("const"))
    return Space::Global;
  if (take("shared") || take("shared::cta"))
    return Space::Shared;
  // A launch without clusters makes each block a cluster of its own.
  if (take("shared::cluster")) {
    require(90, 78);
    return Space::Shared;
  }
  if (take("local"))
    return Space::Local;
  return take("param") ? Space::Parameter : Space::Generic;
}

std::optional<Rounding> Decoder::takeRounding(bool integral) {
  constexpr std::string_view names[] = {"rni", "rzi", "rmi", "rpi"};
  for (unsigned i = 0; i < std::size(names); ++i)
    if (take(names[i].substr(0, 2 + integral)))
      return Rounding(i);
  return std::nullopt;
}

void Decoder::takeOrdering() {
  takeAny({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel"});
  if (takeAny({"cta", "cluster", "gpu", "sys"}) == "cluster")
    require(90, 78);
}

unsigned Decoder::takeCacheHints() {
  takeAny({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  takeAny({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first",
           "L1::evict_last", "L1::no_allocate"});
  takeAny({"L2::64B", "L2::128B", "L2::256B"});
  return take("L2::cache_hint");
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

const Operand &Decoder::getOperand(unsigned operand) const {
  if (operand >= getOperandCount())
    fail(Result::InvalidPTX, "too few operands");
  return statement->operands[operand];
}

Register Decoder::addRegister(Type type) {
  Register reg{int(kernel.rows), type.bits == 64, type.kind == Kind::Predicate};
  kernel.rows += 1 + reg.wide;
  return reg;
}

Register Decoder::getConstant(uint64_t value) {
  auto [place, isNew] = constants.try_emplace(value);
  if (isNew) {
    kernel.constants.push_back(value);
    place->second = {-2 * int(kernel.constants.size()), true};
  }
  return place->second;
}

std::optional<Register> Decoder::findRegister(std::string_view text) {
  std::string_view stem =
      text.substr(0, text.find_last_not_of("0123456789") + 1);
  for (unsigned scope = statement->scope;; scope = entry.scopes[scope].parent) {
    if (auto used = registers[scope].find(text); used != registers[scope].end())
      return used->second;
    const auto &declared = entry.scopes[scope].registers;
    for (std::string_view key : {text, stem})
      if (auto found = declared.find(key); found != declared.end())
        return registers[scope][text] = addRegister(found->second);
    if (scope == 0)
      return std::nullopt;
  }
}

static bool isNumber(const Term &term) { return std::isdigit(term.text[0]); }

Register Decoder::resolve(const Term &term, Type type) {
  if (isNumber(term))
    return getConstant(parseLiteral(term, type) + term.offset);
  if (std::optional<Register> reg = findRegister(term.text)) {
    if (term.offset)
      fail(Result::InvalidPTX, "only an address adds to a register");
    return *reg;
  }
  if (term.text == "_")
    return addRegister({Kind::Bits, 64});
  if (term.text == "WARP_SZ")
    return getConstant(warpSize);
  auto found = addresses.find(term.text);
  if (found == addresses.end())
    fail(Result::InvalidPTX, "unknown name %s", std::string(term.text).c_str());
  return getConstant(found->second + term.offset);
}

Register Decoder::getRegister(unsigned operand, Type type) {
  const std::vector<Term> &terms = getOperand(operand).terms;
  if (terms.size() != 1)
    failUnknown();
  return resolve(terms[0], type);
}

std::vector<Register> Decoder::getRegisters(unsigned operand, Type type) {
  std::vector<Register> result;
  for (const Term &term : getOperand(operand).terms)
    result.push_back(resolve(term, type));
  return result;
}

bool Decoder::isNegated(unsigned operand) const {
  const Term &term = getOperand(operand).terms[0];
  return term.negated && !isNumber(term);
}

int64_t Decoder::getLiteral(unsigned operand) const {
  return parseLiteral(getOperand(operand).terms[0], b32);
}

Address Decoder::getAddress(unsigned operand) {
  if (!getOperand(operand).isAddress)
    fail(Result::InvalidPTX, "operand %u must be an address", operand);
  const Term &term = getOperand(operand).terms[0];
  return {resolve({term.text}, b32), term.offset};
}

const Scope &Decoder::findScopeOfLabel(std::string_view text) const {
  for (unsigned scope = statement->scope;; scope = entry.scopes[scope].parent) {
    if (entry.scopes[scope].labels.contains(text))
      return entry.scopes[scope];
    if (scope == 0)
      fail(Result::InvalidPTX, "unknown label %s", std::string(text).c_str());
  }
}

unsigned Decoder::getLabel(unsigned operand) const {
  std::string_view text = getOperand(operand).terms[0].text;
  return findScopeOfLabel(text).labels.at(text);
}

std::vector<unsigned> Decoder::getTargets(unsigned operand) const {
  std::string_view list = getOperand(operand).terms[0].text;
  const Scope &scope = findScopeOfLabel(list);
  if (!scope.targets.contains(list))
    failUnknown();
  std::vector<unsigned> targets;
  for (std::string_view text : scope.targets.at(list))
    targets.push_back(findScopeOfLabel(text).labels.at(text));
  return targets;
}

void Decoder::addSumRegister(Register reg) {
  kernel.sumRows.push_back(reg.row);
  if (reg.wide)
    kernel.sumRows.push_back(reg.row + 1);
}
