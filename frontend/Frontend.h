// The frontend's entry points: a kernel's text and a description of its arguments in, tile IR out.
//
//   auto file = KernelFile::parse(text, "add.py");
//   auto module = (*file)->compile(context, "add", "*fp32:16, *fp32:16, i32, 1024", options);
//
// The module holds one `func.func` with every call inlined. Its arguments are the run-time
// arguments in order, depth first through tuples and descriptors.

#pragma once

#include "frontend/Host.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <memory>

namespace despina {

struct KernelOptions;

/// A fault in the user's source. Its message is complete: the place, the line with a caret, notes,
/// and the chain of calls that led there.
class SourceError : public llvm::ErrorInfo<SourceError> {
public:
  static inline char ID = 0;

  SourceError(std::string rendered, std::string file, unsigned line, unsigned column)
      : rendered(std::move(rendered)), file(std::move(file)), line(line), column(column) {}

  void log(llvm::raw_ostream &os) const override { os << rendered; }
  std::error_code convertToErrorCode() const override { return llvm::inconvertibleErrorCode(); }

  std::string rendered;
  std::string file;
  unsigned line;
  unsigned column;
};

/// What is known at compile time about the argument for one parameter.
struct KernelArgument {
  enum class Kind : uint8_t {
    RunTime,    ///< A scalar or a pointer, of `type`.
    Constant,   ///< `constant`: a constexpr's value, or None, a string, a function, a type.
    Tuple,      ///< `elements`. A named tuple also has `fields`, and its class's name in `type`.
    Descriptor, ///< A tensor descriptor made on the host. `elements` holds the pointer, then each
                ///< extent (i32), then each stride in elements (i64), all RunTime.
  };

  Kind kind = Kind::RunTime;
  /// As in a signature: i1, i8 to i64, u8 to u64, fp16, bf16, fp32, fp64, fp8e4nv or fp8e5, after
  /// `*` for a pointer.
  std::string type;
  /// A power of two that divides the integer, or the pointer's address in bytes.
  unsigned divisibility = 1;
  /// The integer is 1. It stays an argument of the function, and an integer value in the language.
  bool equalsOne = false;
  /// Pointers in one group may overlap; a pointer with no group overlaps no other.
  std::optional<unsigned> aliasGroup;
  /// The array is known not to need `KernelOptions::wideOffsets`.
  bool isSmall = false;

  HostValue constant;
  std::vector<KernelArgument> elements;
  std::vector<std::string> fields;
  std::vector<int64_t> blockShape; ///< Of a descriptor.
  bool padsWithNaN = false;        ///< Of a descriptor: what is read outside its extents.
  bool roundsToTF32 = false;       ///< Of a descriptor: what it loads is rounded.
};

/// Compiles the host's function `kernel`, given one argument for each of its parameters. Threads
/// may call this at once, each with its own context and host.
///
/// One more argument may follow: the watcher, a tuple `(function, names, state)`. Each assignment
/// to one of the names is then followed by `function(state, name, file, line, value)`.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
compileToTileIR(mlir::MLIRContext &context, Host &host, HostHandle kernel,
                llvm::ArrayRef<KernelArgument> arguments, const KernelOptions &options);

/// Reads a signature such as "*fp32:16, i32:16, i32:1, 1024, 'relu', None": one entry for each
/// parameter. A type may be followed by its divisibility, or by `:1` for an integer equal to one;
/// anything else is a constant, where `tl.float16` names a type. Parentheses make a tuple, and
/// `tensordesc<fp16[64, 32]>` is a descriptor.
llvm::Expected<std::vector<KernelArgument>> parseSignature(llvm::StringRef signature,
                                                           bool pointersMayOverlap = false);

/// A Python file that is read and never run. It understands imports of `despina`, `triton`,
/// `math` and the files beside `path`, top-level constants, and @jit functions; other statements
/// are skipped.
class KernelFile {
public:
  static llvm::Expected<std::unique_ptr<KernelFile>> parse(llvm::StringRef text,
                                                           llvm::StringRef path);
  ~KernelFile();

  /// A line of this file or of one that it imports, or nothing.
  std::string line(llvm::StringRef path, unsigned number) const;

  /// The names of its @jit functions, in order.
  std::vector<std::string> kernels() const;

  /// The parameters of one of them.
  llvm::Expected<std::vector<std::string>> parameters(llvm::StringRef kernel) const;

  /// Compiles one of them; an empty name means the last. Parameters with defaults may be left off
  /// the end. Threads may call this at once, each with its own context.
  llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
  compile(mlir::MLIRContext &context, llvm::StringRef kernel,
          llvm::ArrayRef<KernelArgument> arguments, const KernelOptions &options) const;

  llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>> compile(mlir::MLIRContext &context,
                                                            llvm::StringRef kernel,
                                                            llvm::StringRef signature,
                                                            const KernelOptions &options) const;

private:
  struct Contents;
  explicit KernelFile(std::unique_ptr<Contents> contents);
  std::unique_ptr<Contents> contents;
};

} // namespace despina
