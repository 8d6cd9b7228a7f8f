#include "passes/layouts/Constraints.h"

#include "analysis/LayoutCost.h"
#include "analysis/Products.h"
#include "analysis/Recompute.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// Whether all of an op's tiles have one placement.
static bool isPointwise(Operation *op) {
  return isElementwise(op) || isa<ScanOp>(op) || reshapesInPlace(op);
}

LayoutConstraints::LayoutConstraints(func::FuncOp kernel, const KernelOptions &options)
    : options(options),
      expectsCopyEngine(options.target.has(Feature::CopyEngine) &&
                        anyOp(kernel, [&](Operation *op) {
                          return isa<DotOp>(op) && suitsWarpgroups(cast<DotOp>(op), options);
                        })) {
  kernel.walk([&](Operation *op) { findRecomputable(op); });
  kernel.walk([&](Operation *op) { joinTiles(op); });
  kernel.walk([&](Operation *op) { constrain(op); });
  graph.solve();
}

void LayoutConstraints::findRecomputable(Operation *op) {
  if (followsAnyLayout(op) &&
      llvm::none_of(op->getOperands(), [&](Value value) { return isData(value); }))
    for (Value result : op->getResults())
      if (isTile(result))
        recomputable.insert(result);
}

//===-- Tiles that must agree -----------------------------------------------------------------===//

void LayoutConstraints::join(ValueRange tiles) {
  void *first = nullptr;
  for (Value tile : tiles)
    if (isData(tile))
      classes.unionSets(first = first ? first : tile.getAsOpaquePointer(),
                        tile.getAsOpaquePointer());
}

void LayoutConstraints::joinTiles(Operation *op) {
  auto joinEach = [&](ValueRange a, ValueRange b) {
    for (auto [first, second] : llvm::zip(a, b))
      join({first, second});
  };
  if (isPointwise(op)) {
    SmallVector<Value> all(op->getOperands());
    llvm::append_range(all, op->getResults());
    join(all);
  } else if (auto reduce = dyn_cast<ReduceOp>(op)) {
    join(reduce.getSources());
  } else if (auto gather = dyn_cast<GatherOp>(op)) {
    join({gather.getIndices(), gather.getResult()});
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    joinEach(loop.getRegionIterArgs(), loop.getYieldedValues());
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    joinEach(loop.getBeforeArguments(), loop.getYieldOp().getOperands());
    joinEach(loop.getAfterArguments(), loop.getResults());
    joinEach(loop.getConditionOp().getArgs(), loop.getResults());
  } else if (isa<scf::YieldOp>(op) && isa<scf::IfOp>(op->getParentOp())) {
    joinEach(op->getOperands(), op->getParentOp()->getResults());
  }
}

//===-- Places --------------------------------------------------------------------------------===//

LayoutConstraints::Place LayoutConstraints::newPlace(ArrayRef<int64_t> shape) {
  IndexSpace space(shape);
  return {graph.addNode(space), space};
}

/// The layout of a tile that nothing has an opinion about.
static Layout plainLayout(Value tile, unsigned numWarps) {
  ArrayRef<int64_t> shape = shapeOf(tile);
  unsigned axis = shape.size() - 1;
  while (axis > 0 && shape[axis] == 1)
    --axis;
  return cost::Access{4, axis, 4, 4, false}.coalesced(shape, numWarps);
}

LayoutConstraints::Place LayoutConstraints::placeOf(Value data) {
  classes.insert(data.getAsOpaquePointer());
  auto [entry, isNew] = classNodes.try_emplace(classes.getLeaderValue(data.getAsOpaquePointer()));
  IndexSpace space(shapeOf(data));
  if (isNew) {
    entry->second = graph.addNode(space);
    graph.suggest(entry->second, plainLayout(data, options.numWarps));
  }
  Place place = {entry->second, space};
  made.try_emplace(data, place);
  return place;
}

LayoutConstraints::Place LayoutConstraints::placeOf(OpOperand &use) {
  if (isData(use.get()))
    return placeOf(use.get());
  Place place = newPlace(shapeOf(use.get()));
  graph.suggest(place.node, plainLayout(use.get(), options.numWarps));
  graph.addRegisterCost(place.node, cost::frequency(use.getOwner()));
  needed.try_emplace(&use, place);
  return place;
}

void LayoutConstraints::link(const Place &large, Value small, double frequency, bool flowsDown) {
  Place own = placeOf(small);
  LinearMap down = large.space.mapTo(own.space);
  graph.addEdge({large.node, own.node, large.space, own.space, down,
                 large.space == own.space ? std::optional(down) : std::nullopt,
                 elementBytes(small.getType()), frequency, flowsDown});
}

void LayoutConstraints::need(OpOperand &use, const Place &place, double share) {
  if (!isTile(use.get()))
    return;
  needed.insert_or_assign(&use, place);
  // A conversion runs as often as the tile is made, or as often as it is used if that is less.
  if (isData(use.get()))
    link(place, use.get(), share * cost::frequency(use.get().getParentBlock()->getTerminator()),
         /*flowsDown=*/false);
}

void LayoutConstraints::make(Value result, const Place &place, double share) {
  link(place, result, share * cost::frequency(result.getDefiningOp()), /*flowsDown=*/true);
  made.insert_or_assign(result, place);
}

Layout LayoutConstraints::resolve(const Place &place, Value tile) const {
  return graph.layout(place.node, place.space).project(shapeOf(tile));
}

Layout LayoutConstraints::madeIn(Value tile) const { return resolve(made.at(tile), tile); }

std::optional<Layout> LayoutConstraints::neededBy(OpOperand &use) const {
  if (auto found = needed.find(&use); found != needed.end())
    return resolve(found->second, use.get());
  if (isRecomputable(use.get()))
    return plainLayout(use.get(), options.numWarps);
  return std::nullopt;
}

std::vector<std::pair<DotPlan, DotLayouts>> LayoutConstraints::dots() const {
  std::vector<std::pair<DotPlan, DotLayouts>> all;
  auto layout = [&](const Place &place) { return graph.layout(place.node, place.space); };
  for (const auto &[plan, places] : plans)
    all.emplace_back(plan, DotLayouts{layout(places[0]), layout(places[1]), layout(places[2])});
  return all;
}

//===-- What each op asks ---------------------------------------------------------------------===//

void LayoutConstraints::constrain(Operation *op) {
  auto isTile = [](Value value) { return tile::isTile(value); };
  constrainRegions(op);
  if (op->getNumResults() && isRecomputable(op->getResult(0)))
    return;
  for (Value result : llvm::make_filter_range(op->getResults(), isTile))
    placeOf(result);
  if (llvm::none_of(op->getOperands(), isTile))
    return;

  auto needAll = [&](const Place &place) {
    for (OpOperand &use : op->getOpOperands())
      need(use, place);
  };
  double frequency = cost::frequency(op);
  if (isPointwise(op) && op->getNumResults()) {
    Place place = placeOf(op->getResult(0));
    for (OpOperand &use : op->getOpOperands())
      need(use, {place.node, IndexSpace(shapeOf(use.get()))});
    if (auto scan = dyn_cast<ScanOp>(op))
      constrainScan(scan, place);
    else if (!isa<ReshapeOp>(op))
      graph.addRegisterCost(place.node,
                            frequency * (isa<arith::ArithDialect>(op->getDialect()) ? 1 : 4));
  } else if (isa<LoadOp, StoreOp, AtomicOp, CompareExchangeOp>(op)) {
    constrainAccess(op);
  } else if (auto dot = dyn_cast<DotOp>(op)) {
    constrainDot(dot);
  } else if (auto reduce = dyn_cast<ReduceOp>(op)) {
    constrainReduction(reduce);
  } else if (isa<BroadcastOp>(op)) {
    needAll(placeOf(op->getResult(0)));
  } else if (isa<PermuteOp, SliceOp, ConcatOp>(op)) {
    constrainMove(op);
  } else if (auto gather = dyn_cast<GatherOp>(op)) {
    need(gather.getIndicesMutable(), placeOf(gather.getResult()));
  } else if (auto print = dyn_cast<PrintOp>(op);
             isa<HistogramOp, InlineAsmOp>(op) || (print && print.getFormats())) {
    needAll(placeOf(op->getOpOperand(0)));
  }
}

void LayoutConstraints::constrainRegions(Operation *op) {
  auto needEach = [&](MutableOperandRange uses, ValueRange targets) {
    for (auto [use, target] : llvm::zip(uses, targets))
      if (isTile(target))
        need(use, placeOf(target));
  };
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    needEach(loop.getInitArgsMutable(), loop.getRegionIterArgs());
    needEach(MutableOperandRange(loop.getBody()->getTerminator()), loop.getRegionIterArgs());
    // What comes after the loop may want another layout, and gets it once.
    for (auto [result, carried] : llvm::zip(loop.getResults(), loop.getRegionIterArgs()))
      if (isTile(result))
        make(result, placeOf(carried));
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    needEach(MutableOperandRange(loop), loop.getBeforeArguments());
    needEach(MutableOperandRange(loop.getYieldOp()), loop.getBeforeArguments());
    needEach(loop.getConditionOp().getArgsMutable(), loop.getAfterArguments());
  } else if (isa<scf::YieldOp>(op) && isa<scf::IfOp>(op->getParentOp())) {
    needEach(MutableOperandRange(op), op->getParentOp()->getResults());
  }
}

void LayoutConstraints::constrainAccess(Operation *op) {
  Value pointers = op->getOperand(0);
  unsigned bytes = elementBytes(pointeeTypeOf(pointers.getType()));
  cost::Access access = {bytes, unsigned(shapeOf(pointers).size() - 1), 1, 1, !isa<LoadOp>(op)};
  access.setsPace = access.writes || !isAmongProducts(op);
  llvm::TypeSwitch<Operation *>(op).Case<LoadOp, StoreOp, AtomicOp>([&](auto facts) {
    access.axis = facts.getAxis();
    access.span = facts.getSpan();
    access.run = facts.getRun();
  });

  Place place = newPlace(shapeOf(pointers));
  graph.suggest(place.node, access.coalesced(place.space.shape(), options.numWarps));
  graph.addCost(place.node, place.space,
                [=, frequency = cost::frequency(op)](const Layout &layout) {
                  return frequency * cost::ofAccess(layout, access);
                });
  // A tile that passes through a ring meets it in any layout, which is half a conversion.
  auto load = dyn_cast<LoadOp>(op);
  bool isWide = access.run * bytes >= kVectorBytes;
  bool isCopied = isWide && expectsCopyEngine && shapeOf(pointers).size() == 2;
  bool streams = isWide && options.numStages > 1 && isa<scf::ForOp>(op->getParentOp()) &&
                 multiplies(op->getParentOp());
  for (OpOperand &use : op->getOpOperands())
    need(use, place, isCopied && isa<StoreOp>(op) ? 0.5 : 1);
  for (Value result : op->getResults())
    make(result, place, (isCopied || streams) && load && load.getReadOnly() ? 0.5 : 1);
}

void LayoutConstraints::constrainDot(DotOp dot) {
  DotPlan plan(dot, options);
  std::array<Place, 3> places = {newPlace(shapeOf(dot.getLhs())), newPlace(shapeOf(dot.getRhs())),
                                 newPlace(shapeOf(dot))};
  std::vector<LayoutGraph::Option> choices;
  for (const auto &[layouts, cost] : plan.candidates())
    choices.push_back(
        {{layouts.lhs.threads(), layouts.rhs.threads(), layouts.accumulator.threads()},
         cost * cost::frequency(dot)});
  graph.addChoice({places[0].node, places[1].node, places[2].node}, std::move(choices));

  for (unsigned operand : {0, 1}) {
    if (plan.route(operand) == DotPlan::Route::Direct)
      need(dot->getOpOperand(operand), places[operand]);
    else if (plan.route(operand) == DotPlan::Route::Streamed)
      needed.try_emplace(&dot->getOpOperand(operand), places[operand]);
    else if (auto forced = plan.forcedPanels(operand); forced && isData(forced->first))
      constrainStaging(forced->first, forced->second);
  }
  need(dot.getAccMutable(), places[2]);
  make(dot, places[2]);
  plans.emplace_back(plan, places);
}

void LayoutConstraints::constrainStaging(Value tile, const SharedLayout &panels) {
  Place place = placeOf(tile);
  double runs = cost::frequency(tile.getParentBlock()->getTerminator());
  graph.addCost(place.node, place.space, [=, target = options.target](const Layout &layout) {
    bool matrices = AccessForm::canStoreMatrices(layout, target);
    return runs * AccessForm::widest(layout, panels, matrices).cost(layout);
  });
  graph.suggest(place.node, cost::turning(shapeOf(tile), 1 - matchPanels(panels)->axis,
                                          panels.elementBytes(), options.numWarps));
}

void LayoutConstraints::constrainScan(ScanOp scan, const Place &place) {
  unsigned axis = scan.getAxis();
  graph.addCost(place.node, place.space, [=, runs = cost::frequency(scan)](const Layout &layout) {
    return runs * cost::ofScan(layout, axis);
  });
  if (axis + 1 < place.space.rank())
    for (unsigned vector : {4, 8})
      graph.suggest(place.node, cost::blocked(place.space.shape(), axis, vector, options.numWarps));
}

void LayoutConstraints::constrainReduction(ReduceOp reduce) {
  auto uses = reduce->getOpOperands();
  OpOperand *data = llvm::find_if(uses, [&](OpOperand &use) { return isData(use.get()); });
  Place place = placeOf(data == uses.end() ? uses.front() : *data);
  double frequency = cost::frequency(reduce) * uses.size();
  graph.addCost(place.node, place.space, [=, axis = reduce.getAxis()](const Layout &layout) {
    return frequency * cost::ofReduction(layout, axis);
  });
  for (OpOperand &use : uses)
    need(use, place);
  for (Value result : reduce.getResults())
    make(result, place);
}

/// These ops take any layouts, but cost nothing when they only rename registers.
void LayoutConstraints::constrainMove(Operation *op) {
  Place result = placeOf(op->getResult(0));
  auto relate = [&](const Place &large, const Place &small, const LinearMap &up) {
    LinearMap down;
    for (unsigned bit = 0; bit < large.space.bits(); ++bit)
      down.append(up.preimage(1u << bit).value_or(0));
    graph.addEdge({large.node, small.node, large.space, small.space, down, up,
                   elementBytes(op->getResultTypes()[0]), cost::frequency(op), isa<SliceOp>(op)});
  };

  if (auto permute = dyn_cast<PermuteOp>(op)) {
    Place source = placeOf(permute.getSourceMutable());
    relate(result, source, source.space.mapToPermuted(permute.getOrder()));
  } else if (auto concat = dyn_cast<ConcatOp>(op)) {
    unsigned axis = concat.getAxis();
    if (int64_t first = shapeOf(concat.getLhs())[axis];
        llvm::isPowerOf2_64(first) && shapeOf(concat.getRhs())[axis] <= first)
      for (OpOperand &use : op->getOpOperands()) {
        Place part = placeOf(use);
        relate(result, part, part.space.mapTo(result.space));
      }
  } else if (auto slice = cast<SliceOp>(op);
             slice.getStep() > 0 && llvm::isPowerOf2_32(slice.getStep())) {
    Place source = placeOf(slice.getSourceMutable());
    unsigned axis = slice.getAxis(), skipped = llvm::Log2_32(slice.getStep());
    LinearMap up, plain = result.space.mapTo(source.space);
    for (uint32_t bit : plain.bases())
      up.append(bit & source.space.mask(axis) ? bit << skipped : bit);
    if (!(source.space.coordinate(up.support(), axis) & slice.getStart()))
      relate(source, result, up);
  }
}
