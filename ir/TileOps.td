// Every op of the tile dialect, by topic.

include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

include "ir/TileTypes.td"

include "ir/ProgramOps.td"
include "ir/ShapeOps.td"
include "ir/MemoryOps.td"
include "ir/ComputeOps.td"
include "ir/SharedOps.td"
