// Every name that the language provides: builtins, the prelude's functions, types and constants,
// each in a namespace. Built once, and shared by all threads.
//
//   root       despina and triton          cuda       tl.extra.cuda
//   tl         tl, tl.core, tl.math, ...   libdevice  tl.extra.libdevice, tl.extra.cuda.libdevice
//   extra      tl.extra                    target     tl.target_info
//   py         Python's builtins           math       Python's math
//
// The namespaces tensor, dtype, str, dict, number and descriptor hold the methods of such values.

#pragma once

#include "frontend/builtins/Builtin.h"

#include "llvm/ADT/StringSet.h"

namespace despina::frontend {

class Library {
public:
  static const Library &get();

  const Val *find(StringRef space, StringRef name) const;
  /// What a dotted Python path such as "triton.language.math.exp" names.
  const Val *findPath(StringRef path) const;
  /// The Python path of a builtin or a namespace.
  static std::string pathOf(StringRef qualifiedName);
  void appendNames(StringRef space, std::vector<std::string> &names) const;

  /// Whether `tl.name(x, ...)` may be written `x.name(...)`.
  bool isMethod(StringRef name) const { return methods.contains(name); }
  const FunctionDef &signatureOf(const Builtin &row) const { return *signatures.lookup(&row); }

  /// The prelude, and the builtins' signatures as definitions with empty bodies.
  const SyntaxTree &prelude() const { return *tree; }
  /// Why the prelude does not parse; empty unless the compiler itself is broken.
  StringRef fault() const { return faultText; }

private:
  Library();
  void addConstants();
  void add(const llvm::Twine &qualifiedName, Val value);

  std::unique_ptr<SyntaxTree> tree;
  std::string faultText;
  llvm::StringMap<Val> values;
  llvm::StringSet<> methods;
  llvm::DenseMap<const Builtin *, const FunctionDef *> signatures;
};

} // namespace despina::frontend
