// What the rules of codegen/Rules.h write LLVM IR with.
//
// The IR is one thread's program. A tile is a list of LLVM scalars, one for each register of its
// layout (ir/Layout.h), and anything else is a single scalar:
//
//     i1 ... i64, f16, bf16, f32, f64    the same type
//     fp8                                i8
//     !tile.ptr                          ptr addrspace(1), or (3) if it points into shared memory
//     !tile.buffer, !tile.ring           ptr addrspace(3), of 32 bits: where it starts
//
// An op marked `tile.fused` is not emitted where it stands. Each of its elements is computed when
// a rule first asks for it, so a rule should ask for elements in the order in which it uses them.

#pragma once

#include "codegen/Rules.h"
#include "ir/Dialect.h"
#include "ir/Layout.h"
#include "ir/Options.h"
#include "target/KernelInfo.h"

#include "llvm/IR/IRBuilder.h"

#include <map>

namespace despina {

class LineInfo;

/// A tile's registers, or any other list of LLVM values.
using Elements = llvm::SmallVector<llvm::Value *, 8>;

constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;

/// What inline PTX does besides computing its results.
enum class Effects : uint8_t {
  None,     ///< LLVM may move it, share it or drop it.
  WarpWide, ///< The same, but the whole warp must run it together: `mma.sync`.
  Ordered,  ///< It stays in order with every memory access and every other `Ordered` instruction.
};

/// Holds no state that outlives one kernel. Its own `Create...` methods are llvm::IRBuilder's.
class Emitter : public llvm::IRBuilder<> {
public:
  Emitter(mlir::ModuleOp source, llvm::Module &target);
  ~Emitter();

  /// Emits the whole kernel and returns its entry, or null after an error.
  llvm::Function *emitKernel();

  const KernelOptions &options() const { return kernelOptions; }
  const Target &target() const { return kernelOptions.target; }
  llvm::Module &module() const { return llvmModule; }
  /// What the launcher will be told. A rule may add requirements, or threads for a producer.
  KernelInfo &info() { return kernelInfo; }

  /// Fails the compilation. The rule should return; results that it leaves undefined do no harm.
  mlir::InFlightDiagnostic error(mlir::Operation *op);

  //===-- Values (Emitter.cpp) ----------------------------------------------------------------===//

  /// The type of a scalar, or of one element of a tile or a buffer.
  llvm::Type *elementType(mlir::Type type);
  llvm::Type *elementType(mlir::Value value) { return elementType(value.getType()); }

  /// The registers of a value that are not dead, in order. For a scalar, just 0.
  llvm::ArrayRef<unsigned> liveRegisters(mlir::Value value);
  /// `layoutOf`, remembered.
  const Layout &layout(mlir::Value tile);

  /// One register of a tile, or the scalar whatever `reg` is. Padding holds anything, and a dead
  /// register holds zero.
  llvm::Value *element(mlir::Value value, unsigned reg);
  llvm::Value *scalar(mlir::Value value) { return element(value, 0); }
  /// Every register, the dead ones too.
  Elements elements(mlir::Value value);
  /// Whether `element` would find the register without computing it.
  bool isDefined(mlir::Value value, unsigned reg);

  /// Defining a dead register does nothing. A later definition replaces an earlier one.
  void define(mlir::Value value, unsigned reg, llvm::Value *element);
  void define(mlir::Value value, llvm::Value *scalar) { define(value, 0, scalar); }
  void defineAll(mlir::Value value, llvm::ArrayRef<llvm::Value *> registers);

  /// Definitions made while one is alive end with it. Open one around any code that does not
  /// dominate what follows it; `emitBlock` and `emitIf` do.
  class Scope {
  public:
    explicit Scope(Emitter &emitter) : emitter(emitter), mark(emitter.undo.size()) {}
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

  private:
    Emitter &emitter;
    size_t mark;
  };

  //===-- Control (Emitter.cpp) ---------------------------------------------------------------===//

  /// Emits a block's ops. `arguments`, and the result for the terminator's operands, list the live
  /// registers of each value in turn.
  Elements emitBlock(mlir::Block &block, llvm::ArrayRef<llvm::Value *> arguments = {});
  /// The live registers of each value in turn, and the reverse.
  Elements flatten(mlir::ValueRange values);
  void defineFlattened(mlir::ValueRange values, llvm::ArrayRef<llvm::Value *> registers);

  llvm::BasicBlock *newBlock(const llvm::Twine &name = "");
  void emitIf(llvm::Value *condition, llvm::function_ref<void()> then);
  /// Returns the values of whichever side ran.
  Elements emitIfElse(llvm::Value *condition, llvm::function_ref<Elements()> then,
                      llvm::function_ref<Elements()> otherwise);
  /// Emits code at the start of the kernel. It may use only constants, the kernel's parameters and
  /// other such code.
  llvm::Value *atEntry(llvm::function_ref<llvm::Value *()> emit);

  /// The address of a mutable i32 of each thread's own, which is zero when the kernel starts. The
  /// same owner and name give the same variable. It ends up in a register.
  llvm::Value *variable(mlir::Value owner, llvm::StringRef name);

  //===-- The entry (Entry.cpp) ---------------------------------------------------------------===//

  /// For each warpgroup product, the registers from which it reads its lhs.
  llvm::DenseMap<mlir::Operation *, Elements> heldOperands;
  void awaitEarlierLaunch() { ptxIf(nullptr, "griddepcontrol.wait;"); }
  void limitRegisters(unsigned count) { registerLimit = count; }

  /// The value of a parameter that the host computes: an i64 for an integer or a reciprocal, a
  /// global pointer for scratch memory, and the generic address of a tensor map.
  llvm::Value *derived(const DerivedParam &parameter);

  //===-- Threads (Threads.cpp) ---------------------------------------------------------------===//

  /// The threads that hold tiles are 0 to `tileThreads() - 1`. A producer warp comes after them.
  unsigned tileThreads() const { return kWarpSize * kernelOptions.numWarps; }
  llvm::Value *threadId();
  llvm::Value *laneId();
  llvm::Value *warpId();
  /// The same, in a form that ptxas knows the whole warp to agree on.
  llvm::Value *uniformWarpId();

  /// `map(input)` for an i32, ignoring bits past the map's. For the three ids above it is computed
  /// once, at the start of the kernel.
  llvm::Value *apply(const LinearMap &map, llvm::Value *input);
  /// `map(threadId())`, such as this thread's part of a flat index for `layout.threads()`.
  llvm::Value *ofThread(const LinearMap &map) { return apply(map, threadId()); }

  /// The i32 coordinate along an axis of the element that this thread holds in a register.
  llvm::Value *coordinate(const Layout &layout, unsigned reg, unsigned axis);
  /// Whether that is an element rather than padding: along one axis, or along all. Like the
  /// predicates below, it is a constant where it can be.
  llvm::Value *isReal(const Layout &layout, unsigned reg, unsigned axis);
  llvm::Value *isReal(const Layout &layout, unsigned reg);
  /// Whether these bits of the thread's number are all zero.
  llvm::Value *threadBitsAreZero(uint32_t bits);
  /// Whether this is the first of the threads that hold the same elements of a tile, or a scalar.
  llvm::Value *isOwner(const Layout &layout);
  llvm::Value *isOwner(mlir::Value value);
  /// `a & b`, where either may be a constant or null for true.
  llvm::Value *both(llvm::Value *a, llvm::Value *b);

  /// Waits for the threads that hold tiles, and orders their memory accesses.
  void barrier();

  /// The value, of any element type, that lane `laneId() ^ mask` or lane `lane` holds.
  llvm::Value *shuffleXor(llvm::Value *value, unsigned mask);
  llvm::Value *shuffleFrom(llvm::Value *value, llvm::Value *lane);

  //===-- Memory and instructions (Instructions.cpp) ------------------------------------------===//

  /// The start of the block's shared memory, which is aligned to 1,024 bytes.
  llvm::Value *sharedBase();
  /// The start of an op's buffer, ring or scratch space: its `tile.shared_offset`.
  llvm::Value *sharedAddress(mlir::Operation *op);
  /// A pointer moved by some bytes. Constants stay outermost, where an instruction can take them.
  llvm::Value *offset(llvm::Value *pointer, int64_t bytes);
  llvm::Value *offset(llvm::Value *pointer, llvm::Value *bytes);
  /// A pointer as a base and a constant number of bytes, for `[$0+16]` in inline PTX.
  std::pair<llvm::Value *, int64_t> splitAddress(llvm::Value *pointer);

  /// One access to consecutive elements: 1, 2, 4, 8 or 16 bytes in all, aligned to that size.
  Elements loadShared(llvm::Value *address, llvm::Type *type, unsigned count = 1);
  void storeShared(llvm::Value *address, llvm::ArrayRef<llvm::Value *> elements,
                   llvm::Value *predicate = nullptr);

  /// Elements of one type as they lie in memory, in i32 words; zeros fill the last. An i1 is a
  /// byte, and a 64-bit element two words.
  Elements pack(llvm::ArrayRef<llvm::Value *> elements);
  Elements unpack(llvm::ArrayRef<llvm::Value *> words, llvm::Type *type, unsigned count);
  /// A vector that starts with these elements, then has zeros.
  llvm::Value *vectorOf(llvm::ArrayRef<llvm::Value *> elements, unsigned size);
  /// The same bits as another type of the same size.
  llvm::Value *reinterpret(llvm::Value *value, llvm::Type *type);
  /// The size in memory of an element of this type.
  unsigned bytesOf(llvm::Type *type) const;

  /// Inline PTX, in which `$0`, `$1`, ... are the results and then the operands. Each takes the
  /// kind of register that its type needs (none fits an i8). Result i starts with the value of
  /// `initial[i]`, if that is given: an accumulator, or what a predicated instruction leaves.
  ///
  ///     e.ptx("ex2.approx.f32 $0, $1;", {e.getFloatTy()}, {x}, Effects::None)[0]
  Elements ptx(const llvm::Twine &text, llvm::ArrayRef<llvm::Type *> results,
               llvm::ArrayRef<llvm::Value *> operands, Effects effects,
               llvm::ArrayRef<llvm::Value *> initial = {});
  /// One `Ordered` instruction with no results, under a predicate unless that is null or true.
  void ptxIf(llvm::Value *predicate, const llvm::Twine &text,
             llvm::ArrayRef<llvm::Value *> operands = {});
  /// The same with results, which are `otherwise` where the predicate is false.
  Elements ptxIf(llvm::Value *predicate, const llvm::Twine &text,
                 llvm::ArrayRef<llvm::Type *> results, llvm::ArrayRef<llvm::Value *> operands,
                 llvm::ArrayRef<llvm::Value *> otherwise);
  /// Inline PTX with LLVM's constraints spelt out.
  Elements callAssembly(llvm::StringRef text, llvm::StringRef constraints,
                        llvm::ArrayRef<llvm::Type *> results,
                        llvm::ArrayRef<llvm::Value *> operands, Effects effects);
  /// The type of a call with these operands. Several results make a structure.
  llvm::FunctionType *signatureOf(llvm::ArrayRef<llvm::Type *> results,
                                  llvm::ArrayRef<llvm::Value *> operands);
  /// `{$2, $3, $4}` for a `first` of 2 and a `count` of 3.
  static std::string operandList(unsigned first, unsigned count);

private:
  struct Shape;
  struct Definition {
    const Shape *shape = nullptr;
    Elements registers; ///< Null where not yet computed.
  };
  struct Undo {
    Definition *definition;
    unsigned reg;
    llvm::Value *previous;
  };

  const Shape &shapeOf(mlir::Type type);
  Definition &definitionOf(mlir::Value value);
  void emit(mlir::Operation *op);
  llvm::Value *compute(mlir::Operation *op, const Rules::Entry &rule, mlir::Value result,
                       unsigned reg);
  llvm::Value *newParameter(llvm::Type *type);
  llvm::Function *finishEntry();

  mlir::ModuleOp source;
  llvm::Module &llvmModule;
  KernelOptions kernelOptions;
  KernelInfo kernelInfo;
  std::unique_ptr<LineInfo> lines;
  bool failed = false;

  /// The body is built here, and moves to the entry once its parameters are known.
  llvm::Function *body = nullptr;
  llvm::SmallVector<llvm::Instruction *> parameters; ///< Stand-ins for the entry's.
  Elements derivedValues;
  unsigned registerLimit = kernelOptions.maxRegisters; ///< Zero for none.
  mlir::Operation *current = nullptr;                  ///< The op whose rule is running.

  llvm::DenseMap<mlir::Type, std::unique_ptr<Shape>> shapes;
  llvm::DenseMap<mlir::Value, std::unique_ptr<Definition>> definitions;
  std::vector<Undo> undo;

  llvm::Value *thread = nullptr, *lane = nullptr, *warp = nullptr, *uniformWarp = nullptr;
  std::map<std::pair<llvm::Value *, llvm::SmallVector<uint32_t>>, llvm::Value *> applied;
  llvm::DenseMap<std::pair<llvm::Value *, int64_t>, llvm::Value *> comparisons;
  std::map<std::pair<void *, std::string>, llvm::Value *> variables;
};

} // namespace despina
