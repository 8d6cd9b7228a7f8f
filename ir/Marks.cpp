#include "ir/Marks.h"

#include "ir/Dialect.h"
#include "ir/Options.h"

using namespace mlir;
using namespace despina;

void Flag::set(Operation *op, bool on) const {
  on ? op->setDiscardableAttr(name, UnitAttr::get(op->getContext()))
     : (void)op->removeDiscardableAttr(name);
}

std::optional<int> Number::of(Operation *op) const {
  auto number = op->getAttrOfType<IntegerAttr>(name);
  return number ? std::optional(int(number.getInt())) : std::nullopt;
}

void Number::set(Operation *op, int value) const {
  op->setDiscardableAttr(name, Builder(op).getI32IntegerAttr(value));
}

namespace {

struct Rule {
  StringLiteral name;
  bool (*suitsValue)(Attribute);
  bool (*suitsOp)(Operation *) = [](Operation *) { return true; };
};

template <typename Kind>
bool isA(Attribute value) {
  return isa<Kind>(value);
}

template <typename... Ops>
bool isOn(Operation *op) {
  return isa<Ops...>(op);
}

bool isGridMode(Attribute value) {
  return isa<StringAttr>(value) && attr::kGridMode.parse(cast<StringAttr>(value));
}

constexpr Rule kOpRules[] = {
    {attr::kWraps.name, isA<UnitAttr>},
    {attr::kNonNegative.name, isA<UnitAttr>, isOn<arith::DivUIOp, arith::RemUIOp>},
    {attr::kSharesDivisor.name, isA<UnitAttr>, isOn<arith::DivFOp>},
    {attr::kNumStages.name, isA<IntegerAttr>, isOn<scf::ForOp, scf::WhileOp>},
    {attr::kUnroll.name, isA<IntegerAttr>, isOn<scf::ForOp, scf::WhileOp>},
    {attr::kFused.name, isA<UnitAttr>},
    {attr::kSharedOffset.name, isA<IntegerAttr>},
    {attr::kSharedBytes.name, isA<IntegerAttr>, isOn<ModuleOp>},
    {attr::kGridMode.name, isGridMode, isOn<ModuleOp>},
    {attr::kProgramsPerBlock.name, isA<IntegerAttr>, isOn<ModuleOp>},
    {attr::kLoneBlocks.name, isA<UnitAttr>, isOn<ModuleOp>},
    {attr::kAwaitsEarlier.name, isA<UnitAttr>, isOn<ModuleOp>},
    {attr::kCrowdingQuestions.name, isA<IntegerAttr>, isOn<ModuleOp>},
    {attr::kClusterSize.name, isA<IntegerAttr>, isOn<ModuleOp>},
};

constexpr Rule kArgumentRules[] = {
    {attr::kName, isA<StringAttr>},
    {attr::kDivisor, isA<IntegerAttr>},
    {attr::kAliasGroup, isA<IntegerAttr>},
    {attr::kSmallArray, isA<UnitAttr>},
};

LogicalResult verifyMark(Operation *op, NamedAttribute mark, ArrayRef<Rule> rules) {
  const Rule *rule = llvm::find_if(rules, [&](Rule each) { return each.name == mark.getName(); });
  if (rule == rules.end() || !rule->suitsOp(op))
    return op->emitOpError("cannot have the mark ") << mark.getName();
  if (!rule->suitsValue(mark.getValue()))
    return op->emitOpError("cannot have ") << mark.getValue() << " for " << mark.getName();
  return success();
}

} // namespace

LogicalResult tile::TileDialect::verifyOperationAttribute(Operation *op, NamedAttribute mark) {
  if (std::optional<bool> isValid = KernelOptions::accepts(mark); isValid && isa<ModuleOp>(op))
    return *isValid
               ? success()
               : op->emitOpError("cannot have ") << mark.getValue() << " for " << mark.getName();
  return verifyMark(op, mark, kOpRules);
}

LogicalResult tile::TileDialect::verifyRegionArgAttribute(Operation *op, unsigned, unsigned,
                                                          NamedAttribute mark) {
  return verifyMark(op, mark, kArgumentRules);
}
