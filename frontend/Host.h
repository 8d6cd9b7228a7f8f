// How the frontend learns what a name means when the source does not define it.
//
// A kernel refers to globals, closures, modules, other kernels and constexpr functions. The host
// (Python, or a kernel file) answers each such question with a HostValue, which is plain data. A
// kernel's IR depends on its source, its arguments, its options and these answers, and nothing
// else.
//
// A Python object becomes a HostValue by the first rule that applies:
//
//   it has `__despina_constexpr__` (a `tl.constexpr`)    the HostValue of its `.value`
//   it has `__despina_type__` (a `tl.dtype`)             Type, with that string
//   None, bool, int, float, str                          None, Bool, Int, Float, String
//   an instance of a subclass of those (an `IntEnum`)    the same, with a `handle`
//   a tuple or list                                      Tuple; a named tuple fills in `fields`
//   a named tuple's class                                TupleClass
//   a @jit function                                      Function
//   an @aggregate class, or an instance of one           AggregateClass, Aggregate
//   the module `math`, `builtins`, `despina.language`
//   or one below it; a function or class of those        Builtin: `__name__` for a module, else
//                                                        `__module__` + "." + `__name__`
//   anything else                                        Object
//
// (The first two rules apply to instances, not to the classes themselves.) On the way back, as the
// argument of a call, a Type is `despina.language.str_to_ty(text)` and a Builtin is its path.

#pragma once

#include "llvm/ADT/APInt.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/raw_ostream.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace despina {

/// The host's own name for one of its objects. One object always has the same handle, which must
/// stay valid while the frontend runs.
using HostHandle = uintptr_t;

/// A compile-time value, as it passes between the host and the frontend.
struct HostValue {
  enum class Kind : uint8_t {
    None,
    Bool,       ///< `integer` is 0 or 1.
    Int,        ///< `integer`.
    Float,      ///< `real`.
    String,     ///< `text`, in UTF-8.
    Type,       ///< `text` as in a signature: "i1", "u8", "i64", "bf16", "fp8e4nv", "*fp32".
    Tuple,      ///< `elements`. A named tuple also has `fields`, and its class's name in `text`,
                ///< which for a list is "list".
    TupleClass, ///< `fields`, the defaults of the last few in `elements`, its name in `text`.
    Builtin,    ///< `text` is a dotted path, such as "despina.language.math.exp".
    Function,   ///< A @jit function: `handle`, and its name in `text`.
    Object,     ///< `handle`, and in `text` a few words for messages. It may have attributes and
                ///< be callable at compile time. Its attribute `__despina_inline__`, if any, is a
                ///< Function that takes the calls with run-time arguments.
    Aggregate,  ///< `handle`. Its class and its fields are its attributes.
    AggregateClass, ///< `handle`, and its name in `text`. python/despina/language/_aggregates.py
                    ///< lists its attributes.
  };

  Kind kind = Kind::None;
  llvm::APInt integer{64, 0}; ///< Signed, of any width that holds it.
  double real = 0;
  std::string text;
  std::vector<HostValue> elements;
  std::vector<std::string> fields;
  HostHandle handle = 0;

  static HostValue ofBool(bool value) {
    return {.kind = Kind::Bool, .integer = llvm::APInt(64, value ? 1 : 0)};
  }
  static HostValue ofInt(int64_t value) {
    return {.kind = Kind::Int, .integer = llvm::APInt(64, value, /*isSigned=*/true)};
  }
  static HostValue ofFloat(double value) { return {.kind = Kind::Float, .real = value}; }
  static HostValue ofText(Kind kind, llvm::StringRef text, HostHandle handle = 0) {
    return {.kind = kind, .text = text.str(), .handle = handle};
  }

  /// Writes text that two values share only if they are the same. Handles are left out, so that
  /// the text is the same in every process: what lies behind one is told by later answers.
  void printKey(llvm::raw_ostream &os) const {
    os << static_cast<int>(kind) << ':' << integer << ':' << llvm::bit_cast<uint64_t>(real) << ':'
       << text.size() << ':' << text << '(';
    for (const HostValue &element : elements)
      element.printKey(os);
    for (const std::string &field : fields)
      os << field << ',';
    os << ')';
  }
};

/// The text of one function, as `inspect.getsource` gives it: from its first decorator, at any
/// indentation. Decorators are skipped; defaults and annotations are read from the text.
struct FunctionSource {
  std::string text;
  std::string file;
  unsigned firstLine = 1;
  /// The value of each default, in order, if the host knows them. Otherwise their text is evaluated
  /// when they are needed.
  std::optional<std::vector<HostValue>> defaults;
  /// It has no @jit, so its variables stay constants and its loops unroll.
  bool followsPython = false;
};

/// An error from any method is reported at the place in the source that asked.
class Host {
public:
  virtual ~Host() = default;

  virtual llvm::Expected<FunctionSource> source(HostHandle function) = 0;

  /// What `name` means in the closure or the globals of `function`, or nothing. Python's own
  /// builtins (`range`, `min`) are for the frontend to supply.
  virtual llvm::Expected<std::optional<HostValue>> lookup(HostHandle function,
                                                          llvm::StringRef name) = 0;

  /// `object.name` for an Object or a Function, or nothing.
  virtual llvm::Expected<std::optional<HostValue>> attribute(HostHandle object,
                                                             llvm::StringRef name) = 0;

  /// Calls an Object, or the Builtin of Python that does something to one: "builtins.str",
  /// "operator.getitem". The last `keywords.size()` arguments are passed by keyword.
  virtual llvm::Expected<HostValue> call(const HostValue &function,
                                         llvm::ArrayRef<HostValue> arguments,
                                         llvm::ArrayRef<std::string> keywords) = 0;

  /// The names that `lookup` would find, to suggest one for a misspelling.
  virtual std::vector<std::string> visibleNames(HostHandle /*function*/) { return {}; }

  /// Shows one line from `tl.static_print`.
  virtual void print(llvm::StringRef line) { llvm::outs() << line << '\n'; }
};

} // namespace despina
