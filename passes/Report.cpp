// The report pass: remarks on what the finished kernel does, and on what the model expects of it.

#include "analysis/AccessWidth.h"
#include "analysis/Forecast.h"
#include "ir/Remarks.h"

using namespace mlir;
using namespace despina;

template <typename Op>
static void report(Op access) {
  if (!tile::isTile(access.getPtr()))
    return;
  AccessWidth width(access);
  unsigned bytes = tile::elementBytes(tile::pointeeTypeOf(access.getPtr().getType()));
  InFlightDiagnostic text = despina::remark(access);
  text << (isa<tile::LoadOp>(*access) ? "loads " : "stores ") << width.elements * bytes
       << (width.elements * bytes == 1 ? " byte" : " bytes") << " at a time";
  if (!width.isUniform())
    text << ", but less in a warp where the mask or the tile ends";
  if (width.elements * bytes == kVectorBytes)
    return;
  if (width.elements < access.getRun())
    text << ": a thread holds no more neighbouring elements";
  else if (access.getSpan() > access.getRun())
    text << ": the addresses are not known to be aligned to more";
  else if (access.getSpan() < width.layout.space().shape()[width.axis])
    text << ": no longer run of addresses is known to be consecutive";
}

static void report(Operation *loop, Pace pace, Target target) {
  double nanoseconds = pace.clocks / target->rates.gigahertz;
  despina::remark(loop, RemarkKind::Forecast)
      << "a trip should take a multiprocessor " << std::max<int64_t>(std::lround(nanoseconds), 1)
      << " ns, bound by " << pace.cause();
}

namespace despina {

LogicalResult runReport(ModuleOp module) {
  module.walk([](Operation *op) {
    TypeSwitch<Operation *>(op).Case<tile::LoadOp, tile::StoreOp>([](auto op) { report(op); });
  });
  Forecast forecast(module);
  for (auto [loop, pace] : forecast.trips)
    if (!tile::holds<tile::BeginProgramOp>(loop))
      report(loop, pace, KernelOptions::of(module).target);
  return success();
}

} // namespace despina
