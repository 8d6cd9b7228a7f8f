// Printing, assertions and the user's promises.
//
// A check is a comment in the PTX that names a predicate. The simulator faults where it is false,
// and ptxas drops the code that computes it.

#include "codegen/Floats.h"
#include "codegen/Grid.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace despina;

/// The generic address of a string.
static llvm::Value *textAddress(Emitter &e, StringRef text) {
  return e.CreateAddrSpaceCast(e.CreateGlobalString(text, "__text", kGlobalSpace), e.getPtrTy());
}

static void callRuntime(Emitter &e, StringRef name, ArrayRef<llvm::Type *> results,
                        ArrayRef<llvm::Value *> operands) {
  e.CreateCall(e.module().getOrInsertFunction(name, e.signatureOf(results, operands)), operands);
}

//===-- Checks --------------------------------------------------------------------------------===//

static void emitCheck(Emitter &e, llvm::Value *holds, const Twine &message,
                      StringRef kind = "check") {
  if (holds == e.getTrue())
    return;
  // Whatever could end the comment, the string or LLVM's template goes as an octal escape.
  std::string text = "// despina." + kind.str() + " $0, \"";
  for (unsigned char c : message.str()) {
    if (llvm::isPrint(c) && !StringRef("\"\\$").contains(c))
      text += char(c);
    else
      text += {'\\', char('0' + c / 64), char('0' + c / 8 % 8), char('0' + c % 8)};
  }
  e.ptx(text + "\";", {}, holds, Effects::Ordered);
}

static llvm::Value *unlessPadding(Emitter &e, Value value, unsigned reg, llvm::Value *holds) {
  llvm::Value *isReal = tile::isTile(value) ? e.isReal(e.layout(value), reg) : e.getTrue();
  return isReal == e.getTrue() ? holds : e.CreateSelect(isReal, holds, e.getTrue());
}

static llvm::Value *holdsEverywhere(Emitter &e, Value condition) {
  llvm::Value *holds = e.getTrue();
  for (unsigned reg : e.liveRegisters(condition))
    holds = e.both(holds, unlessPadding(e, condition, reg, e.element(condition, reg)));
  return holds;
}

static void emitAssert(Emitter &e, tile::AssertOp op) {
  llvm::Value *holds = holdsEverywhere(e, op.getCondition());
  emitCheck(e, holds, "assertion failed: " + op.getMessage(), "assert");
  if (!e.options().debug) {
    // A message would take a call, and a kernel with calls cannot keep `wgmma`s in flight.
    if (op.getAlways())
      e.ptxIf(e.CreateNot(holds), "trap;");
    return;
  }
  auto place = op.getLoc()->findInstanceOf<FileLineColRange>();
  e.emitIf(e.both(e.isOwner(op.getCondition()), e.CreateNot(holds)), [&] {
    callRuntime(e, "__assertfail", {},
                {textAddress(e, op.getMessage()),
                 textAddress(e, place ? place.getFilename().strref() : "unknown"),
                 e.getInt32(place ? place.getStartLine() : 0), textAddress(e, e.info().sourceName),
                 /*bytes in a character=*/e.getInt64(1)});
  });
}

/// A tile's `multiple_of` speaks of the first of each run of consecutive values. However long the
/// runs are, the first element along an axis starts one.
static llvm::Value *emitHint(Emitter &e, tile::HintOp op, unsigned reg) {
  llvm::Value *value = e.element(op.getSource(), reg);
  if (op.getKind() != tile::Hint::MultipleOf || isa<FloatType>(getElementTypeOrSelf(op.getType())))
    return value;
  for (auto [axis, amount] : llvm::enumerate(op.getAmounts())) {
    if (amount <= 1)
      continue;
    llvm::Value *isFirst = e.getTrue();
    if (tile::isTile(op.getType())) {
      const Layout &layout = e.layout(op);
      if (layout.space().coordinate(layout.registers()(reg), axis))
        continue;
      isFirst = e.both(e.isReal(layout, reg), e.CreateIsNull(e.coordinate(layout, reg, axis)));
    }
    llvm::Value *number = value->getType()->isPointerTy() ? e.CreatePtrToInt(value, e.getInt64Ty())
                                                          : e.CreateSExt(value, e.getInt64Ty());
    llvm::Value *divides =
        e.CreateIsNull(llvm::isPowerOf2_64(amount) ? e.CreateAnd(number, amount - 1)
                                                   : e.CreateSRem(number, e.getInt64(amount)));
    emitCheck(e, e.CreateSelect(isFirst, divides, e.getTrue()),
              "the value is not a multiple of " + Twine(amount) + ", as multiple_of promised");
  }
  return value;
}

//===-- Printing ------------------------------------------------------------------------------===//

namespace {

/// One call of `printf`. The user's text is an argument, never the format.
class Line {
public:
  Line(Emitter &e, tile::PrintOp op) : e(e), op(op) {}

  /// Every line that one `Line` prints must have the same format.
  void start() {
    text.clear();
    arguments.clear();
    add("pid (%u, %u, %u) ", {programId(e, 0), programId(e, 1), programId(e, 2)});
  }

  void add(const Twine &format, ArrayRef<llvm::Value *> values = {}) {
    text += format.str();
    llvm::append_range(arguments, values);
  }

  void addIndex(const Layout &layout, unsigned reg) {
    for (auto [axis, extent] : llvm::enumerate(layout.space().shape()))
      add(Twine(axis ? ", %" : "idx (%") + Twine(llvm::utostr(extent - 1).size()) + "u",
          e.coordinate(layout, reg, axis));
    add(") ");
  }

  /// `conversion` is for a `double` or a `long long`, and lacks the `%`.
  void addElement(Value value, unsigned reg, bool isSigned, StringRef conversion = "") {
    llvm::Value *element = e.element(value, reg);
    auto floatType = dyn_cast<FloatType>(getElementTypeOrSelf(value));
    if (floatType && !op.getHex()) {
      // Enough digits to tell any two values of the type apart.
      unsigned digits = 2 + floatType.getFPMantissaWidth() * 3 / 10;
      return add(conversion.empty() ? "%." + Twine(digits) + "g" : "%" + conversion,
                 convertFloats(e, element, floatType, Float64Type::get(op.getContext())));
    }
    unsigned bytes = e.bytesOf(element->getType());
    bool isHex = op.getHex() || element->getType()->isPointerTy();
    if (!element->getType()->isIntegerTy())
      element = e.reinterpret(element, e.getIntNTy(8 * bytes));
    bool extendsSign = isSigned && !isHex && !element->getType()->isIntegerTy(1);
    element = e.CreateIntCast(element, e.getInt64Ty(), extendsSign);
    if (isHex)
      return add("0x%0" + Twine(2 * bytes) + "llx", element);
    add("%" + (conversion.empty() ? StringRef(isSigned ? "lld" : "llu") : conversion), element);
  }

  void printIf(llvm::Value *condition) {
    auto types = llvm::map_to_vector(arguments, [](llvm::Value *x) { return x->getType(); });
    auto *record = llvm::StructType::get(e.getContext(), types);
    if (!buffer)
      buffer = e.atEntry([&] { return e.CreateAlloca(record); });
    if (!format)
      format = textAddress(e, text + "\n");
    e.emitIf(condition, [&] {
      for (auto [n, argument] : llvm::enumerate(arguments))
        e.CreateStore(argument, e.CreateStructGEP(record, buffer, n));
      callRuntime(e, "vprintf", e.getInt32Ty(), {format, buffer});
    });
  }

private:
  Emitter &e;
  tile::PrintOp op;
  std::string text;
  Elements arguments;
  llvm::Value *buffer = nullptr, *format = nullptr;
};

} // namespace

static void emitPrint(Emitter &e, tile::PrintOp op) {
  llvm::Value *prefix = textAddress(e, op.getPrefix());
  if (op.getValues().empty()) {
    Line line(e, op);
    line.start();
    line.add("%s", prefix);
    line.printIf(e.threadBitsAreZero(e.tileThreads() - 1));
  }
  auto printEach = [&](Value value, function_ref<void(Line &, unsigned)> addElements) {
    Line line(e, op);
    for (unsigned reg : e.liveRegisters(value)) {
      line.start();
      llvm::Value *prints = e.isOwner(value);
      if (tile::isTile(value)) {
        line.addIndex(e.layout(value), reg);
        prints = e.both(prints, e.isReal(e.layout(value), reg));
      }
      line.add("%s", prefix);
      addElements(line, reg);
      line.printIf(prints);
    }
  };
  if (op.getFormats()) {
    auto textOf = [](Attribute text) { return cast<StringAttr>(text).getValue(); };
    auto suffixes = llvm::map_to_vector(
        *op.getSuffixes(), [&](Attribute text) { return textAddress(e, textOf(text)); });
    return printEach(op.getValues().front(), [&](Line &line, unsigned reg) {
      for (auto [value, isSigned, format, suffix] :
           llvm::zip_equal(op.getValues(), op.getIsSigned(), *op.getFormats(), suffixes)) {
        line.addElement(value, reg, isSigned, textOf(format));
        line.add("%s", suffix);
      }
    });
  }
  for (auto [number, value] : llvm::enumerate(op.getValues()))
    printEach(value, [&](Line &line, unsigned reg) {
      if (op.getValues().size() > 1)
        line.add("(operand " + Twine(number) + ") ");
      line.addElement(value, reg, op.getIsSigned()[number]);
    });
}

void despina::addCheckRules(Rules &rules) {
  rules.add<tile::AssertOp>(emitAssert);
  rules.add<tile::AssumeOp>([](Emitter &e, tile::AssumeOp op) {
    emitCheck(e, holdsEverywhere(e, op.getCondition()), "an assumption is false");
  });
  rules.addPerElement<tile::HintOp>(emitHint);
  rules.add<tile::PrintOp>(emitPrint);
}
