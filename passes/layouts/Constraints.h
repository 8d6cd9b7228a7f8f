// What a kernel's ops ask of their tiles' layouts, as a LayoutGraph.
//
// A tile is either data or recomputable. Index and mask expressions are recomputable: they come
// from ranges and scalars alone, so each use can have its own copy in its own layout, and they
// stay out of the graph.

#pragma once

#include "passes/layouts/DotPlan.h"
#include "passes/layouts/Graph.h"

#include "llvm/ADT/EquivalenceClasses.h"

namespace despina {

class LayoutConstraints {
public:
  /// Builds the graph and solves it.
  LayoutConstraints(mlir::func::FuncOp kernel, const KernelOptions &options);

  bool isRecomputable(mlir::Value tile) const { return recomputable.contains(tile); }
  /// The layout in which a data tile is made.
  Layout madeIn(mlir::Value tile) const;
  /// The layout that an op other than a recomputable one needs of a tile, unless any will do.
  std::optional<Layout> neededBy(mlir::OpOperand &use) const;

  /// Each dot with the layouts that it got.
  std::vector<std::pair<DotPlan, DotLayouts>> dots() const;

private:
  using NodeId = LayoutGraph::NodeId;
  /// A node, read under a shape. A smaller tile takes the projection.
  struct Place {
    NodeId node;
    IndexSpace space;
  };

  void findRecomputable(mlir::Operation *op);
  void joinTiles(mlir::Operation *op);
  void join(mlir::ValueRange tiles);
  void constrain(mlir::Operation *op);
  void constrainAccess(mlir::Operation *op);
  void constrainDot(tile::DotOp dot);
  void constrainStaging(mlir::Value tile, const SharedLayout &panels);
  void constrainScan(tile::ScanOp scan, const Place &place);
  void constrainReduction(tile::ReduceOp reduce);
  void constrainMove(mlir::Operation *op);
  void constrainRegions(mlir::Operation *op);

  bool isData(mlir::Value value) const { return tile::isTile(value) && !isRecomputable(value); }
  Place newPlace(llvm::ArrayRef<int64_t> shape);
  Place placeOf(mlir::Value data);
  /// The operand's own place, which for a recomputable one is new.
  Place placeOf(mlir::OpOperand &use);
  /// The operand must be in the layout of `place`, if need be by a conversion.
  void need(mlir::OpOperand &use, const Place &place, double share = 1);
  /// The result comes out in the layout of `place`, and may be converted for its users.
  void make(mlir::Value result, const Place &place, double share = 1);
  void link(const Place &large, mlir::Value small, double frequency, bool flowsDown);
  Layout resolve(const Place &place, mlir::Value tile) const;

  const KernelOptions &options;
  bool expectsCopyEngine;
  LayoutGraph graph;
  llvm::DenseSet<mlir::Value> recomputable;
  llvm::EquivalenceClasses<void *> classes;
  llvm::DenseMap<void *, NodeId> classNodes;
  llvm::DenseMap<mlir::Value, Place> made;
  llvm::DenseMap<mlir::OpOperand *, Place> needed;
  std::vector<std::pair<DotPlan, std::array<Place, 3>>> plans;
};

} // namespace despina
