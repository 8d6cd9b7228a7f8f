#include "frontend/builtins/Library.h"

#include "frontend/Embedded.h"
#include "frontend/syntax/Parser.h"

#include "llvm/ADT/StringExtras.h"

#include <numbers>

namespace despina::frontend {

const Library &Library::get() {
  static const Library library;
  return library;
}

Library::Library() {
  std::vector<const Builtin *> rows;
  std::string text;
  for (ArrayRef<Builtin> table :
       {coreBuiltins(), debugBuiltins(), descriptorBuiltins(), dotBuiltins(), libdeviceBuiltins(),
        mapBuiltins(), mathBuiltins(), memoryBuiltins(), pythonBuiltins(), reductionBuiltins(),
        shapeBuiltins(), typeBuiltins()}) {
    for (const Builtin &row : table) {
      rows.push_back(&row);
      text += ("@jit\ndef " + row.signature.split('.').second + ": pass\n").str();
    }
  }
  tree = std::make_unique<SyntaxTree>(text + preludeText(), "<prelude>");
  Diagnostic diagnostic;
  if (failed(Parser::parseFile(*tree, diagnostic))) {
    faultText = llvm::toString(diagnostic.toError());
    return;
  }

  for (auto [row, definition] : llvm::zip_first(rows, tree->functions)) {
    signatures[row] = &definition;
    add(row->qualifiedName(), *row);
    if (row->form == Builtin::AlsoMethod)
      methods.insert(row->name());
  }
  for (const FunctionDef &definition : llvm::drop_begin(tree->functions, rows.size())) {
    add("tl." + definition.name, FileFunction{tree.get(), &definition});
    if (!definition.name.starts_with("_"))
      methods.insert(definition.name);
  }
  addConstants();
}

void Library::add(const llvm::Twine &qualifiedName, Val value) {
  values[qualifiedName.str()] = std::move(value);
}

void Library::addConstants() {
  for (auto [name, space] :
       std::initializer_list<std::pair<StringRef, StringRef>>{{"root.language", "tl"},
                                                              {"tl.core", "tl"},
                                                              {"tl.math", "tl"},
                                                              {"tl.standard", "tl"},
                                                              {"tl.random", "tl"},
                                                              {"tl.extra", "extra"},
                                                              {"tl.target_info", "target"},
                                                              {"tl.PropagateNan", "PropagateNan"},
                                                              {"extra.cuda", "cuda"},
                                                              {"extra.libdevice", "libdevice"},
                                                              {"cuda.libdevice", "libdevice"},
                                                              {"cuda.utils", "cuda"},
                                                              {"cuda.gdc", "cuda"},
                                                              {"path.despina", "root"},
                                                              {"path.triton", "root"},
                                                              {"path.builtins", "py"},
                                                              {"path.math", "math"}})
    add(name, Namespace{space});
  add("py.NotImplemented", Namespace{"NotImplemented"});
  add("tl.unwrap", values.lookup("tl._unwrap_if_constexpr"));
  add("root.cdiv", values.lookup("tl._cdiv"));
  add("root.next_power_of_2", values.lookup("tl._next_power_of_2"));

  for (auto [index, traits] : llvm::enumerate(DType::table()))
    add("tl." + traits.attribute, DType(static_cast<DType::Scalar>(index)));
  add("tl.pi32_t", DType(DType::Int32).pointer());
  add("tl.TRITON_MAX_TENSOR_NUMEL", Val::integer(limits::tileElements));
  add("tl.CONSTEXPR_0", Val::integer(0));
  add("PropagateNan.NONE", Val::integer(0));
  add("PropagateNan.ALL", Val::integer(0xFFFF));

  add("math.pi", std::numbers::pi);
  add("math.tau", 2 * std::numbers::pi);
  add("math.e", std::numbers::e);
  add("math.inf", std::numeric_limits<double>::infinity());
  add("math.nan", std::numeric_limits<double>::quiet_NaN());
}

const Val *Library::find(StringRef space, StringRef name) const {
  llvm::SmallString<64> key;
  auto entry = values.find((space + "." + name).toStringRef(key));
  return entry == values.end() ? nullptr : &entry->second;
}

const Val *Library::findPath(StringRef path) const {
  StringRef space = "path";
  const Val *value = nullptr;
  for (StringRef name : llvm::split(path, '.')) {
    // The package's private modules only spread its functions over files.
    if (name.starts_with("_") && name.end() != path.end())
      continue;
    value = find(space, name);
    if (!value)
      return nullptr;
    space = value->is<Namespace>() ? value->as<Namespace>()->name : "";
  }
  return value;
}

std::string Library::pathOf(StringRef qualifiedName) {
  auto [space, name] = qualifiedName.split('.');
  std::string path = llvm::StringSwitch<std::string>(space)
                         .Case("root", "despina")
                         .Case("tl", "despina.language")
                         .Case("py", "builtins")
                         .Case("math", "math")
                         .Case("target", "despina.language.target_info")
                         .Cases({"cuda", "libdevice"}, ("despina.language.extra." + space).str())
                         .Default(("despina.language." + space).str());
  return name.empty() ? path : path + "." + name.str();
}

void Library::appendNames(StringRef space, std::vector<std::string> &names) const {
  for (StringRef key : values.keys())
    if (auto [own, name] = key.split('.'); own == space && !name.starts_with("_"))
      names.push_back(name.str());
}

} // namespace despina::frontend
