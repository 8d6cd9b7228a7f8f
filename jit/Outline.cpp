#include "jit/Outline.h"

#include "ir/Dialect.h"
#include "ir/Layout.h"

using namespace mlir;

namespace despina {

static Outline::Tile describeTile(Type type) {
  Layout layout = layoutOf(type);
  Outline::Tile tile{layout.space().shape().vec(), "", layout.lanes().bases().vec(),
                     layout.warps().bases().vec()};
  llvm::raw_string_ostream(tile.element) << cast<RankedTensorType>(type).getElementType();
  return tile;
}

Outline Outline::of(Operation *op) {
  Outline outline{.name = op->getName().getStringRef().str()};
  if (auto place = op->getLoc()->findInstanceOf<FileLineColRange>()) {
    outline.file = place.getFilename().str();
    outline.line = place.getStartLine();
  }
  for (NamedAttribute attribute : op->getAttrDictionary())
    if (auto number = dyn_cast<IntegerAttr>(attribute.getValue()))
      outline.numbers[attribute.getName().str()] = number.getValue().getSExtValue();
  for (Type type : op->getOperandTypes())
    if (auto ring = dyn_cast<tile::RingType>(type))
      outline.numbers["stages"] = ring.getStages();
  for (Type type : op->getResultTypes())
    if (hasLayout(type))
      outline.tiles.push_back(describeTile(type));
  for (Region &region : op->getRegions()) {
    std::vector<Outline> &ops = outline.regions.emplace_back();
    for (Operation &inner : region.getOps())
      ops.push_back(of(&inner));
  }
  return outline;
}

} // namespace despina
