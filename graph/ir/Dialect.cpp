// The graph dialect's syntax and verifier.

#include "graph/ir/Dialect.h"

#include "graph/ir/Form.h"
#include "graph/ir/Functions.h"

using namespace mlir;
using namespace despina::graph;

/// The most variables of an op, and symbols of a module, that the text may name.
constexpr unsigned kVariables = 32, kSymbols = 96;

Attribute IndicesAttr::parse(AsmParser &parser, Type) {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all;
    for (unsigned i = 0; i < kVariables + kSymbols; ++i)
      all.push_back(i < kVariables ? "d" + llvm::utostr(i) : "s" + llvm::utostr(i - kVariables));
    return all;
  }();
  MLIRContext *context = parser.getContext();
  SmallVector<std::pair<StringRef, AffineExpr>, kVariables + kSymbols> known;
  for (auto [i, name] : llvm::enumerate(names))
    known.emplace_back(name, i < kVariables ? getAffineDimExpr(i, context)
                                            : getAffineSymbolExpr(i - kVariables, context));
  SmallVector<AffineExpr> expressions;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return parser.parseAffineExpr(known, expressions.emplace_back());
      }))
    return {};
  return get(context, expressions);
}

void IndicesAttr::print(AsmPrinter &printer) const {
  printer << '[';
  llvm::interleaveComma(getExpressions(), printer.getStream());
  printer << ']';
}

static ParseResult parseReads(OpAsmParser &parser,
                              SmallVectorImpl<OpAsmParser::UnresolvedOperand> &operands,
                              ArrayAttr &maps) {
  SmallVector<Attribute> parsed;
  if (parser.parseCommaSeparatedList([&] {
        return success(succeeded(parser.parseOperand(operands.emplace_back())) &&
                       parsed.emplace_back(IndicesAttr::parse(parser, {})));
      }))
    return failure();
  maps = parser.getBuilder().getArrayAttr(parsed);
  return success();
}

static void printReads(OpAsmPrinter &printer, Operation *, OperandRange operands, ArrayAttr maps) {
  llvm::interleaveComma(llvm::zip(operands, maps), printer, [&](auto read) {
    printer << std::get<0>(read);
    cast<IndicesAttr>(std::get<1>(read)).print(printer);
  });
}

static ParseResult parseElement(OpAsmParser &parser, TypeAttr &element) {
  Type type;
  if (parser.parseType(type))
    return failure();
  element = TypeAttr::get(type);
  return success();
}

static void printElement(OpAsmPrinter &printer, Operation *, TypeAttr element) {
  printer << element.getValue();
}

static ArrayRef<AffineExpr> listOf(Operation *op, StringRef name) {
  auto list = op->getAttrOfType<IndicesAttr>(name);
  return list ? list.getExpressions() : ArrayRef<AffineExpr>();
}

/// What every op with sizes must satisfy. `operands` is how many it takes, if that is fixed.
static LogicalResult verifyTensor(Operation *op, std::optional<size_t> operands) {
  if (operands && op->getNumOperands() != *operands)
    return op->emitOpError() << "takes " << *operands << " operands, not " << op->getNumOperands();
  size_t rank = listOf(op, "sizes").size(), variables = rank + listOf(op, "over").size();
  if (op->hasAttr("strides") && listOf(op, "strides").size() != rank)
    return op->emitOpError() << "needs one stride for each of its " << rank << " sizes";

  auto symbols = op->getParentOp()->getAttrOfType<ArrayAttr>(kSymbolsAttr);
  auto isBound = [&](ArrayRef<AffineExpr> list, size_t dimensions) {
    bool bound = true;
    for (AffineExpr expression : list)
      expression.walk([&](AffineExpr part) {
        if (auto variable = dyn_cast<AffineDimExpr>(part))
          bound &= variable.getPosition() < dimensions;
        if (auto symbol = dyn_cast<AffineSymbolExpr>(part))
          bound &= symbols && symbol.getPosition() < symbols.size();
      });
    return bound;
  };
  bool bound = isBound(listOf(op, "indices"), variables);
  for (StringRef name : {"sizes", "over", "strides"})
    bound &= isBound(listOf(op, name), 0);
  if (auto maps = op->getAttrOfType<ArrayAttr>("maps"))
    for (auto [operand, map] : llvm::zip(op->getOperands(), maps.getAsRange<IndicesAttr>())) {
      Operation *source = operand.getDefiningOp();
      if (!source || isa<CallOp, ScatterOp>(source))
        return op->emitOpError("reads something that has no elements");
      if (size_t wanted = listOf(source, "sizes").size(); wanted != map.getExpressions().size())
        return op->emitOpError() << "reads a tensor of rank " << wanted << " at "
                                 << map.getExpressions().size() << " indices";
      bound &= isBound(map.getExpressions(), variables);
    }
  if (!bound)
    return op->emitOpError("names a variable or a symbol that does not exist");
  return success();
}

LogicalResult InputOp::verify() { return verifyTensor(*this, std::nullopt); }
LogicalResult ChooseOp::verify() { return verifyTensor(*this, 2); }
LogicalResult OutputOp::verify() { return verifyTensor(*this, 1); }
LogicalResult GatherOp::verify() { return verifyTensor(*this, 1 + listOf(*this, "over").size()); }

LogicalResult StateOp::verify() {
  if (listOf(*this, "sizes").empty())
    return emitOpError("needs a first dimension for the trips");
  return verifyTensor(*this, 0);
}

LogicalResult CarryOp::verify() {
  if (!getInputs().front().getDefiningOp<StateOp>())
    return emitOpError("must read a state first");
  return verifyTensor(*this, 3);
}

LogicalResult LeaveOp::verify() {
  auto isCarry = [](Value operand) { return operand.getDefiningOp<CarryOp>(); };
  if (getNumOperands() < 2 || !llvm::all_of(getInputs().drop_front(), isCarry))
    return emitOpError("takes a value, and then the loop's carries");
  if (getFunction() != "each" &&
      (getFunction() != "last" || !getInputs().front().getDefiningOp<StateOp>()))
    return emitOpError("gives `each` value, or the `last` of a state");
  return verifyTensor(*this, std::nullopt);
}

LogicalResult ConstantOp::verify() {
  if (isa<FloatType>(getElement()) ? !isa<FloatAttr>(getValue()) : !isa<IntegerAttr>(getValue()))
    return emitOpError("needs a number of its element's kind");
  return verifyTensor(*this, 0);
}

LogicalResult IndexOp::verify() {
  if (getIndices().getExpressions().size() != 1)
    return emitOpError("takes one expression");
  return verifyTensor(*this, 0);
}

LogicalResult MapOp::verify() {
  const Function *function = findFunction(getFunction());
  if (!function)
    return emitOpError() << "has the unknown function '" << getFunction() << "'";
  return verifyTensor(*this, function->arity);
}

LogicalResult ReduceOp::verify() {
  if (!findCombiner(getFunction()))
    return emitOpError() << "has the unknown function '" << getFunction() << "'";
  size_t factors = getFunction() == "sum" && getNumOperands() > 1U + getPeaked() ? 2 : 1;
  return verifyTensor(*this, factors + getPeaked());
}

LogicalResult ScanOp::verify() {
  if (!findCombiner(getFunction()))
    return emitOpError() << "has the unknown function '" << getFunction() << "'";
  if (getValue() >= getSizes().getExpressions().size())
    return emitOpError() << "has no dimension " << getValue();
  return verifyTensor(*this, 1);
}

LogicalResult ScatterOp::verify() {
  Value target = getInputs().front();
  if (!target.getDefiningOp<OutputOp>() || !target.hasOneUse())
    return emitOpError("must write to an output that nothing else uses");
  return verifyTensor(*this, 2 + listOf(*this, "over").size());
}

#include "graph/Dialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "graph/Attributes.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "graph/Types.cpp.inc"
#define GET_OP_CLASSES
#include "graph/Ops.cpp.inc"

void GraphDialect::initialize() {
  addAttributes<IndicesAttr>();
  addTypes<ResultType>();
  addOperations<
#define GET_OP_LIST
#include "graph/Ops.cpp.inc"
      >();
}
