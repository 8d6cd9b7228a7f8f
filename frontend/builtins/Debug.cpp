// Printing and asserting, at compile time and on the device.

#include "frontend/evaluate/Constants.h"
#include "frontend/evaluate/Evaluator.h"
#include "ir/Dialect.h"

namespace despina::frontend {
namespace {

FailureOr<Val> staticPrint(Call &call) {
  auto texts = llvm::map_to_vector(call["values"].items(),
                                   [](const Argument &each) { return each.value.str(); });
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

FailureOr<Val> devicePrint(Call &call) {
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

constexpr Builtin rows[] = {
    {"tl.static_print(*values, sep=' ', end='\\n', file=None, flush=False)", staticPrint},
    {"tl.static_assert(cond, msg='')", staticAssert},
    {"tl.device_print(prefix, *args, hex=False)", devicePrint},
    {"py.print(prefix, *args, hex=False)", devicePrint},
    {"tl.device_assert(cond, msg='', mask=None)", deviceAssert},
};

} // namespace

ArrayRef<Builtin> debugBuiltins() { return rows; }

} // namespace despina::frontend
