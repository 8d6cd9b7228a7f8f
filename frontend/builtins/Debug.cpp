// Printing and asserting, at compile time and on the device.

#include "frontend/evaluate/Constants.h"
#include "frontend/evaluate/Evaluator.h"
#include "frontend/evaluate/Text.h"
#include "ir/Dialect.h"

namespace despina::frontend {
namespace {

FailureOr<Val> staticPrint(Call &call) {
  llvm::SmallVector<std::string> texts;
  for (const Argument &each : call["values"].items())
    texts.push_back(
        (each.value.is<HostObject>() ? TRY(call.evaluator.format(each.value)) : each.value).str());
  std::string line = llvm::join(texts, TRY(call["sep"].string()));
  call.builder.spend(100 + line.size());
  call.evaluator.print(line);
  return Val();
}

Complaint assertionFailed(Call &call) {
  std::string message = call["msg"].value.str();
  return call.error() << "static assertion failed" << (message.empty() ? "" : ": ") << message;
}

FailureOr<Val> staticAssert(Call &call) {
  Val truth = TRY(call.evaluator.truthOf(call["cond"].value));
  if (!truth.is<bool>())
    return call["cond"].mustBe("known at compile time") << note << "use tl.device_assert";
  if (!isTruthy(truth))
    return assertionFailed(call);
  return Val();
}

/// Python's `print`: one line with all the arguments, for each element of the tiles among them.
FailureOr<Val> printLine(Call &call) {
  constexpr size_t mostArgumentsOfPrintf = 32;
  Builder &builder = call.builder;
  Val line = TRY(call.evaluator.format(call["prefix"].value));
  for (const Argument &argument : call["args"].items())
    line = TRY(joinTexts(builder, TRY(joinTexts(builder, line, Val::string(" "))),
                         TRY(call.evaluator.format(argument.value))));
  ArrayRef<Val> pieces = line.asRecord() ? ArrayRef(line.asRecord()->items) : ArrayRef(line);

  llvm::SmallVector<Tensor> values;
  llvm::SmallVector<mlir::Attribute> formats;
  llvm::SmallVector<mlir::Attribute> suffixes;
  for (ArrayRef<Val> field = pieces.drop_front(); !field.empty(); field = field.drop_front(3)) {
    Tensor &value = values.emplace_back(*field[0].as<Tensor>());
    Format format = TRY(Format::parse(builder, *field[1].asString()));
    if (format.isForFloats() && value.dtype.isInteger())
      value = TRY(builder.cast(value, DType::Fp64));
    formats.push_back(builder.ir.getStringAttr(TRY(format.toPrintf(builder, value.dtype))));
    suffixes.push_back(builder.ir.getStringAttr(*field[2].asString()));
  }
  TRY(builder.broadcast(values));
  // The program's id, the index and the prefix are arguments too.
  if (!values.empty() && 4 + values.front().rank() + 2 * values.size() > mostArgumentsOfPrintf)
    return call.error() << "a GPU cannot print " << values.size() << " run-time values in one line";
  builder.create<tile::PrintOp>(
      *pieces.front().asString(),
      llvm::map_to_vector(values, [](Tensor value) { return value.ir; }),
      llvm::map_to_vector(values, [](Tensor value) { return value.dtype.isSigned(); }),
      TRY(call["hex"].flag()), values.empty() ? nullptr : builder.ir.getArrayAttr(formats),
      values.empty() ? nullptr : builder.ir.getArrayAttr(suffixes));
  return Val();
}

/// Triton's form is a string and then numbers, each of which gets lines of its own.
FailureOr<Val> devicePrint(Call &call) {
  if (!call["prefix"].value.asString() ||
      !llvm::all_of(call["args"].items(), [](const Argument &each) {
        return each.value.is<Tensor>() || each.value.isNumber();
      }))
    return printLine(call);
  llvm::SmallVector<mlir::Value> values;
  llvm::SmallVector<bool> areSigned;
  for (const Argument &argument : call["args"].items()) {
    Tensor value = TRY(argument.tensor());
    values.push_back(value.ir);
    areSigned.push_back(value.dtype.isSigned());
  }
  // "x", "x:" and "x: " all put one colon before the values.
  Argument prefix = call["prefix"];
  StringRef text = TRY(prefix.string());
  if (!values.empty()) {
    text.consume_back(" ");
    text.consume_back(":");
  }
  call.builder.create<tile::PrintOp>(text.str() + (values.empty() ? "" : ": "), values, areSigned,
                                     TRY(call["hex"].flag()), nullptr, nullptr);
  return Val();
}

FailureOr<Val> deviceAssert(Call &call) {
  Builder &builder = call.builder;
  Val truth = TRY(call.evaluator.truthOf(call["cond"].value));
  if (truth.isIdentical(true))
    return Val();
  Tensor condition = TRY(builder.toTensor(truth));
  if (!call["mask"].isNone())
    condition = TRY(builder.binary(Operator::BitOr, condition,
                                   TRY(builder.unary(Operator::Not, TRY(call["mask"].mask())))));
  builder.create<tile::AssertOp>(condition.ir, call["msg"].value.str());
  return Val();
}

FailureOr<Val> require(Call &call) {
  call.builder.require(call["cond"].value, TRY(call["msg"].string()));
  return Val();
}

constexpr Builtin rows[] = {
    {"tl.static_print(*values, sep=' ', end='\\n', file=None, flush=False)", staticPrint},
    {"tl.static_assert(cond, msg='')", staticAssert},
    {"tl.device_print(prefix, *args, hex=False)", devicePrint},
    {"py.print(prefix, *args, hex=False)", devicePrint},
    {"tl.device_assert(cond, msg='', mask=None)", deviceAssert},
    {"tl._require(cond, msg)", require},
};

} // namespace

ArrayRef<Builtin> debugBuiltins() { return rows; }

} // namespace despina::frontend
