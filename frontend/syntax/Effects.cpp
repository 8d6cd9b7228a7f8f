#include "frontend/syntax/Effects.h"

#include "llvm/ADT/StringSet.h"

namespace despina::frontend {
namespace {

using Reach = Disturbance::Reach;

bool isAmong(const Token &token, std::initializer_list<StringRef> words) {
  return token.kind != Token::Kind::String && llvm::is_contained(words, token.text());
}

bool opens(const Token &token) { return isAmong(token, {"(", "[", "{"}); }
bool closes(const Token &token) { return isAmong(token, {")", "]", "}"}); }

/// By custom, these name the first parameter of a method.
bool mayBeModule(const Token &token) { return !isAmong(token, {"self", "cls", "ctx"}); }

bool assigns(const Token &token) {
  return token.kind == Token::Kind::Symbol && token.text().ends_with("=") &&
         !isAmong(token, {"==", "!=", "<=", ">="});
}

class EffectFinder {
public:
  EffectFinder(SyntaxTree &tree, ArrayRef<Token> tokens)
      : tree(tree), tokens(tokens), after(tokens.size()) {
    llvm::SmallVector<size_t> open;
    for (auto [at, token] : llvm::enumerate(tokens)) {
      after[at] = at + 1;
      if (opens(token) || token.kind == Token::Kind::Indent)
        open.push_back(at);
      else if ((closes(token) || token.kind == Token::Kind::Dedent) && !open.empty())
        after[open.pop_back_val()] = at + 1;
    }
  }

  void run() {
    scan({0, tokens.size() - 1}, /*inFunction=*/false);
    if (tree.isImported)
      llvm::append_range(named, bodies.keys());
    while (!named.empty())
      for (Range body : std::exchange(bodies[named.pop_back_val()], {}))
        scan(body, /*inFunction=*/true);
    for (const Token *name : extended)
      if (shared.contains(name->text()))
        disturb(name->text(), {Reach::Contents, name->span});
    while (!disturbed.empty()) {
      StringRef name = disturbed.pop_back_val();
      for (auto [source, reach] : std::exchange(sources[name], {}))
        disturb(source, {reach, tree.disturbances[name].span});
    }
    for (auto &entry : tree.bindings)
      llvm::sort(entry.second,
                 [](const Binding &a, const Binding &b) { return a.span.begin < b.span.begin; });
  }

private:
  struct Range {
    size_t begin, end;
  };
  /// Where a statement stands. The parser has understood the assignments at the Top.
  enum class Place : uint8_t { Top, Block, Local };

  bool endsLine(size_t at) const { return tokens[at].kind >= Token::Kind::Newline; }

  /// The first `symbol` outside brackets, or the end of the line.
  size_t find(size_t at, StringRef symbol) const {
    while (!endsLine(at) && !tokens[at].is(symbol))
      at = after[at];
    return at;
  }

  bool isHeader(size_t at) const {
    return isAmong(tokens[at], {"if", "elif", "else", "for", "while", "with", "try", "except",
                                "finally", "def", "class"}) ||
           (isAmong(tokens[at], {"match", "case"}) && tokens[find(at, ";") - 1].is(":"));
  }

  size_t endOfSuite(size_t colon) const {
    size_t next = std::min(find(colon, "") + 1, tokens.size() - 1);
    return tokens[next].kind == Token::Kind::Indent ? after[next] : next;
  }

  void scan(Range range, bool inFunction) {
    size_t blockEnd = 0;
    size_t classEnd = 0;
    StringRef className;
    llvm::SmallVector<StringRef> decorators;
    for (size_t at = range.begin; at < range.end;) {
      const Token &first = tokens[at];
      if (endsLine(at) || isAmong(first, {";", ":", "async"})) {
        ++at;
        continue;
      }
      size_t end = find(at, isHeader(at) ? ":" : ";");
      if (first.is("@")) {
        decorators.push_back(tokens[find(at, "(") - 1].text());
      } else if (first.is("def") && !inFunction) {
        define(at, {end, endOfSuite(end)}, at < classEnd ? className : "", decorators);
        decorators.clear();
        at = endOfSuite(end);
        continue;
      } else if (first.is("if") && tokens[at + 1].is("__name__") && tokens[at + 2].is("==")) {
        at = endOfSuite(end);
        continue;
      } else if (first.is("class") && at >= classEnd) {
        std::tie(className, classEnd) = std::pair(tokens[at + 1].text(), endOfSuite(end));
        decorators.clear();
        at += 2;
      } else if (isHeader(at) && at >= blockEnd) {
        blockEnd = endOfSuite(end);
      }
      if (!isAmong(first, {"import", "from"}))
        read({at, end}, inFunction || at < classEnd ? Place::Local
                        : at < blockEnd             ? Place::Block
                                                    : Place::Top);
      at = end;
    }
  }

  /// A function may run if the top level names it or its class, or hands it to a decorator.
  void define(size_t at, Range body, StringRef className, ArrayRef<StringRef> decorators) {
    if (llvm::is_contained(decorators, "jit"))
      return;
    StringRef name = className.empty() ? tokens[at + 1].text() : className;
    bodies[name].push_back(body);
    if (className.empty() && llvm::count(decorators, "constexpr_function") < std::ssize(decorators))
      named.push_back(name);
  }

  /// How far into an argument a call, whose '(' is at `at`, may reach; nothing if it is no call, or
  /// one whose result the compiler follows.
  std::optional<Reach> reachOfCall(size_t at) const {
    if (at == 0 || !tokens[at].is("("))
      return std::nullopt;
    const Token &callee = tokens[at - 1];
    if (callee.kind != Token::Kind::Name)
      return closes(callee) ? std::optional(Reach::Contents) : std::nullopt;
    auto binding = tree.bindings.find(callee.text());
    if (binding != tree.bindings.end() && binding->second.front().function)
      return std::nullopt;
    if (isAmong(callee, {"len", "print", "str", "repr", "sum", "prod", "any", "all", "isinstance"}))
      return Reach::None;
    if (isAmong(callee, {"constexpr", "tuple", "list", "min", "max", "zip", "enumerate", "sorted",
                         "reversed", "in", "if", "else", "and", "or", "not", "assert", "return"}))
      return std::nullopt;
    return Reach::Contents;
  }

  /// One simple statement, or one block's header.
  void read(Range range, Place place) {
    const Token &first = tokens[range.begin];
    size_t targetsEnd = isAmong(first, {"del", "case", "global"}) ? range.end : range.begin;
    if (first.is("for"))
      targetsEnd = find(range.begin, "in");
    for (size_t at = range.begin; at < range.end; at = after[at])
      if (assigns(tokens[at]))
        targetsEnd = at;
    bool isDefinition = place == Place::Top && assigns(tokens[targetsEnd]);
    size_t annotation = isDefinition || place != Place::Top ? find(range.begin, ":") : range.end;

    struct Bracket {
      std::optional<Reach> call; ///< Of the innermost call around it.
      bool holdsTargets;
    };
    llvm::SmallVector<Bracket> brackets{{std::nullopt, true}};
    llvm::SmallVector<StringRef> defined;
    llvm::SmallVector<std::pair<StringRef, Reach>> used;
    bool afterAs = false;
    for (size_t at = range.begin; at < range.end; ++at) {
      const Token &token = tokens[at];
      const Token &previous = tokens[at == 0 ? 0 : at - 1];
      afterAs |= token.is("as");
      if (opens(token)) {
        std::optional<Reach> call = reachOfCall(at);
        bool isPostfix = at > range.begin && !isAmong(previous, {"for", "del", "as", "case"}) &&
                         (previous.kind == Token::Kind::Name || closes(previous));
        brackets.push_back({call ? call : brackets.back().call,
                            brackets.back().holdsTargets && (!isPostfix || first.is("case"))});
      } else if (closes(token)) {
        brackets.pop_back();
      }
      if (token.is("setattr") && at + 2 < range.end && mayBeModule(tokens[at + 2]))
        tree.assignedAttributes.try_emplace("", token.span);
      if (at >= 2 && previous.is(".") && at < targetsEnd && mayBeModule(tokens[at - 2]) &&
          !isAmong(tokens[at + 1], {".", "(", "["}))
        tree.assignedAttributes.try_emplace(token.text(), token.span);
      if (token.kind != Token::Kind::Name || previous.is("."))
        continue;

      StringRef name = token.text();
      size_t next = at + 1;
      while (tokens[next].is("["))
        next = after[next];
      bool isIndexed = next > at + 1;
      bool isTarget = (at < std::min(targetsEnd, annotation) || afterAs) &&
                      brackets.back().holdsTargets && !isAmong(tokens[next], {".", "("});
      if (isAmong(token, {"globals", "exec"}) && tokens[next].is("("))
        tree.opaqueCode = token.span;

      if (first.is("global")) {
        disturb(name, {Reach::Name, token.span});
      } else if (!isIndexed && (isTarget || tokens[next].is(":="))) {
        if (isTarget && assigns(tokens[next]) && !tokens[next].is("="))
          extended.push_back(&token);
        if (isTarget && isDefinition)
          defined.push_back(name);
        else if (place != Place::Local)
          tree.bindings[name].push_back({Binding::Kind::Skipped, token.span});
      } else if (isTarget ||
                 (tokens[next].is(".") && !isAmong(tokens[next + 1], {"index", "count"}))) {
        named.push_back(name);
        disturb(name, {Reach::Contents, token.span});
      } else {
        named.push_back(name);
        Reach exposed =
            isIndexed || isAmong(previous, {"in", "*"}) ? Reach::Items : Reach::Contents;
        std::optional<Reach> call = brackets.back().call;
        if (isDefinition && !call)
          used.emplace_back(name, exposed);
        else if (!first.is("assert") || call)
          disturb(name, {std::min(exposed, call.value_or(exposed)), token.span});
      }
    }
    share(defined, std::move(used),
          tokens[targetsEnd].is("=") && find(range.begin, "=") < targetsEnd);
  }

  /// Whatever changes a defined name's value may change the values that it was made from.
  void share(ArrayRef<StringRef> defined, llvm::SmallVector<std::pair<StringRef, Reach>> used,
             bool hasOneValue) {
    if (defined.empty())
      return;
    for (StringRef name : defined.drop_front()) {
      sources[name].emplace_back(defined.front(), hasOneValue ? Reach::Contents : Reach::Items);
      if (hasOneValue)
        used.emplace_back(name, Reach::Contents);
    }
    for (auto [name, reach] : used)
      if (reach == Reach::Contents && tree.bindings.contains(name))
        shared.insert_range(std::array{name, defined.front()});
    llvm::append_range(sources[defined.front()], used);
  }

  void disturb(StringRef name, Disturbance disturbance) {
    Disturbance &known = tree.disturbances[name];
    if (disturbance.reach > known.reach) {
      known = disturbance;
      disturbed.push_back(name);
    }
  }

  SyntaxTree &tree;
  ArrayRef<Token> tokens;
  /// For each token, the next one that is not inside the bracket or the block that it opens.
  std::vector<size_t> after;

  llvm::StringMap<llvm::SmallVector<Range, 1>> bodies;
  llvm::StringMap<llvm::SmallVector<std::pair<StringRef, Reach>, 1>> sources;
  llvm::StringSet<> shared;
  /// `names += [...]` changes the list in place, which matters if another name holds it.
  llvm::SmallVector<const Token *> extended;
  llvm::SmallVector<StringRef> named, disturbed; ///< Yet to be followed.
};

} // namespace

void findEffects(SyntaxTree &tree, ArrayRef<Token> tokens) { EffectFinder(tree, tokens).run(); }

} // namespace despina::frontend
