#include "Error.h"
#include "PTX/Syntax.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

using namespace fakecuda;

uint64_t fakecuda::parseLiteral(const Term &term, Type type) {
  std::string_view text = term.text;
  char prefix = text.size() > 2 && text[0] == '0' ? text[1] | 0x20 : 0;
  bool hexadecimal = prefix == 'x' || prefix == 'f' || prefix == 'd';
  if (!hexadecimal && (type.kind == Kind::F32 || type.kind == Kind::F64)) {
    double value = std::stod(std::string(text)) * (term.negated ? -1 : 1);
    return type.bits == 64 ? std::bit_cast<uint64_t>(value)
                           : std::bit_cast<uint32_t>(float(value));
  }
  if (text.ends_with('U'))
    text.remove_suffix(1);
  int base = hexadecimal ? 16 : prefix == 'b' ? 2 : text[0] == '0' ? 8 : 10;
  if (base == 16 || base == 2)
    text.remove_prefix(2);
  uint64_t value = 0;
  const char *end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value, base).ptr != end)
    fail(Result::InvalidPTX, "%s is no number", std::string(term.text).c_str());
  return term.negated ? -value : value;
}

namespace {

class Parser {
public:
  explicit Parser(std::string_view text) : rest(text) {}

  ModuleSyntax parse() try {
    ModuleSyntax module;
    next();
    while (!token.empty())
      parseDirective(module);
    if (!module.version || !module.target.capability)
      fail(Result::InvalidPTX, "a module needs .version and .target");
    return module;
  } catch (const Error &error) {
    fail(error.result, "PTX line %u: %s", line, error.message.c_str());
  }

private:
  static bool isWord(char c) {
    return std::isalnum(static_cast<unsigned char>(c)) || c == '_' ||
           c == '$' || c == '%' || c == '.';
  }

  void skipPast(std::string_view end) {
    size_t size = std::min(rest.find(end), rest.size());
    line += std::count(rest.begin(), rest.begin() + size, '\n');
    rest.remove_prefix(std::min(size + end.size(), rest.size()));
    line += end == "\n";
  }

  /// Gives the current token, and reads the next.
  std::string_view next() {
    while (!rest.empty()) {
      if (std::isspace(static_cast<unsigned char>(rest[0]))) {
        line += rest[0] == '\n';
        rest.remove_prefix(1);
      } else if (rest.starts_with("//")) {
        skipPast("\n");
      } else if (rest.starts_with("/*")) {
        skipPast("*/");
      } else {
        break;
      }
    }
    size_t size = 0;
    while (size < rest.size()) {
      if (isWord(rest[size]))
        ++size;
      else if (rest.substr(size).starts_with("::"))
        size += 2;
      else
        break;
    }
    std::string_view current = token;
    token = rest.substr(0, std::max<size_t>(size, 1));
    rest.remove_prefix(token.size());
    return current;
  }

  [[noreturn]] void failUnexpected() {
    fail(Result::InvalidPTX, "unexpected '%s'", std::string(token).c_str());
  }

  bool accept(std::string_view text) {
    if (token != text)
      return false;
    next();
    return true;
  }

  void expect(std::string_view text) {
    if (!accept(text))
      failUnexpected();
  }

  std::string_view parseWord() {
    if (token.empty() || !isWord(token[0]))
      failUnexpected();
    return next();
  }

  int64_t parseInteger() {
    bool negated = accept("-");
    return parseLiteral({parseWord(), negated}, {Kind::Signed, 64});
  }

  Type parseType() {
    std::optional<Type> type;
    if (token.starts_with('.'))
      type = Type::parse(token.substr(1));
    if (!type)
      failUnexpected();
    next();
    return *type;
  }

  void skipStatement() {
    while (!token.empty() && next() != ";") {
    }
  }

  void parseDirective(ModuleSyntax &module) {
    if (accept(".version")) {
      module.version = std::lround(10 * std::atof(parseWord().data()));
    } else if (accept(".target")) {
      if (!token.starts_with("sm_"))
        failUnexpected();
      module.target = {unsigned(std::atoi(token.data() + 3)),
                       token.ends_with('a')};
      next();
    } else if (accept(".address_size")) {
      expect("64");
    } else if (accept(".entry")) {
      module.entries.push_back(parseEntry());
    } else if (!accept(".visible") && !accept(".extern") && !accept(".weak") &&
               !acceptVariable(module.variables)) {
      failUnexpected();
    }
  }

  bool acceptVariable(std::vector<Variable> &variables) {
    if (accept(".global") || accept(".const"))
      variables.push_back(parseVariable(Space::Global));
    else if (accept(".shared"))
      variables.push_back(parseVariable(Space::Shared));
    else if (accept(".local"))
      variables.push_back(parseVariable(Space::Local));
    else
      return false;
    expect(";");
    return true;
  }

  Variable parseVariable(Space space) {
    unsigned alignment = accept(".align") ? parseInteger() : 1;
    Type type = parseType();
    if (accept(".ptr")) {
      accept(".global");
      if (accept(".align"))
        parseInteger();
    }
    unsigned size = type.getBytes();
    Variable variable{parseWord(), space, size, std::max(alignment, size), {}};
    while (accept("[")) {
      variable.bytes *= token == "]" ? 0 : parseInteger();
      expect("]");
    }
    if (accept("="))
      for (const Term &term : parseOperand().terms) {
        uint64_t value = parseLiteral(term, type);
        for (unsigned byte = 0; byte < size; ++byte)
          variable.initial.push_back(value >> 8 * byte);
      }
    return variable;
  }

  unsigned parseProduct() {
    unsigned product = parseInteger();
    while (accept(","))
      product *= parseInteger();
    return product;
  }

  Entry parseEntry() {
    Entry entry;
    entry.name = parseWord();
    expect("(");
    while (accept(".param")) {
      entry.variables.push_back(parseVariable(Space::Parameter));
      accept(",");
    }
    expect(")");
    while (!accept("{")) {
      if (accept(".maxntid"))
        entry.maxThreads = parseProduct();
      else if (accept(".reqntid"))
        entry.requiredThreads = parseProduct();
      else if (accept(".minnctapersm") || accept(".maxnreg"))
        parseInteger();
      else
        failUnexpected();
    }
    parseScope(entry, 0);
    return entry;
  }

  void parseScope(Entry &entry, unsigned parent) {
    unsigned scope = entry.scopes.size();
    entry.scopes.push_back({parent, {}, {}, {}});
    while (!accept("}")) {
      if (accept("{"))
        parseScope(entry, scope);
      else if (accept(".pragma"))
        skipStatement();
      else if (token.starts_with(".reg"))
        parseRegisters(entry.scopes[scope]);
      else if (!acceptVariable(entry.variables))
        parseStatement(entry, scope);
    }
  }

  void parseRegisters(Scope &scope) {
    // Both `.reg .b32` and `.reg.b32` are written.
    token.remove_prefix(4);
    if (token.empty())
      next();
    Type type = parseType();
    do {
      scope.registers.emplace(parseWord(), type);
      if (accept("<")) {
        parseInteger();
        expect(">");
      }
    } while (accept(","));
    expect(";");
  }

  void parseLabel(std::string_view name, Scope &scope, unsigned statement) {
    if (!scope.labels.emplace(name, statement).second)
      fail(Result::InvalidPTX, "a label is defined twice");
    if (!accept(".branchtargets"))
      return;
    do
      scope.targets[name].push_back(parseWord());
    while (accept(","));
    expect(";");
  }

  void parseStatement(Entry &entry, unsigned scope) {
    Statement statement{line, scope, {}, {}, {}};
    if (accept("@"))
      statement.guard = parseTerm();
    statement.opcode = parseWord();
    if (accept(":"))
      return parseLabel(statement.opcode, entry.scopes[scope],
                        entry.statements.size());
    if (token != ";") {
      do
        statement.operands.push_back(parseOperand());
      while (accept(","));
    }
    expect(";");
    entry.statements.push_back(std::move(statement));
  }

  Term parseTerm() {
    Term term;
    term.negated = accept("!") || accept("-");
    term.text = parseWord();
    while (accept("+") || token == "-")
      term.offset += parseInteger();
    return term;
  }

  Operand parseOperand() {
    Operand operand;
    operand.isAddress = accept("[");
    bool isVector = accept("{");
    do
      operand.terms.push_back(parseTerm());
    while (accept(isVector ? "," : "|"));
    if (isVector)
      expect("}");
    if (operand.isAddress)
      expect("]");
    return operand;
  }

  std::string_view rest, token;
  unsigned line = 1;
};

} // namespace

ModuleSyntax fakecuda::parsePTX(std::string_view text) {
  return Parser(text).parse();
}
