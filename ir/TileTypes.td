// The tile dialect, with its types and attributes.

#ifndef DESPINA_TILE_TYPES_TD
#define DESPINA_TILE_TYPES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::despina::tile";
  let summary = "Block-level GPU programs over tiles";
  let description = [{
    A tile is a ranked tensor with its true extents. `arith`, `math` and `scf` supply arithmetic
    and control flow; this dialect adds only what they lack.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect"
  ];
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def Tile_MovesElements : NativeOpTrait<"MovesElements"> { let cppNamespace = "::despina::tile"; }

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits>;

//===-- Layouts -------------------------------------------------------------------------------===//

def Tile_LayoutAttr : AttrDef<Tile_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "Which thread holds which element of a tile";
  let description = [{
    For each bit of the lane number and of the warp number, the bit of the tile's flat index that
    it selects, or 0 where both halves hold copies. Registers own the other bits. See ir/Layout.h.

        tensor<512xf32, #tile.layout<[4, 8, 16, 32, 64], [128, 256]>>
  }];
  let parameters = (ins ArrayRefParameter<"uint32_t">:$lanes,
                        OptionalArrayRefParameter<"uint32_t">:$warps);
  let assemblyFormat = "`<` `[` $lanes `]` (`,` `[` $warps^ `]`)? `>`";
  let genVerifyDecl = 1;
}

//===-- Types ---------------------------------------------------------------------------------===//

def Tile_PointerType : TypeDef<Tile_Dialect, "Pointer"> {
  let mnemonic = "ptr";
  let summary = "pointer to global memory";
  let parameters = (ins "::mlir::Type":$pointee);
  let builders = [TypeBuilderWithInferredContext<(ins "::mlir::Type":$pointee), [{
    return $_get(pointee.getContext(), pointee);
  }]>];
  let assemblyFormat = "`<` $pointee `>`";
}

def Tile_BufferType : TypeDef<Tile_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "tile in shared memory";
  let description = [{
    `offsets` has an entry for each bit of the tile's flat index, lowest first. An element lies at
    the XOR of the entries of its index's set bits, counted in elements. A swizzled 4x4 tile:

        !tile.buffer<tensor<4x4xf32>, [1, 2, 5, 10]>
  }];
  let parameters = (ins "::mlir::RankedTensorType":$tile,
                        OptionalArrayRefParameter<"uint32_t">:$offsets);
  let assemblyFormat = "`<` $tile (`,` `[` $offsets^ `]`)? `>`";
  let genVerifyDecl = 1;
}

def Tile_RingType : TypeDef<Tile_Dialect, "Ring"> {
  let mnemonic = "ring";
  let summary = "queue of slots in shared memory";
  let description = [{ Each of the `stages` slots holds one of each of `buffers`. }];
  let parameters = (ins "unsigned":$stages, ArrayRefParameter<"BufferType">:$buffers);
  let assemblyFormat = "`<` $stages `,` `[` $buffers `]` `>`";
}

def Tile_ViewType : TypeDef<Tile_Dialect, "View"> {
  let mnemonic = "view";
  let summary = "strided array as the copy engine sees it";
  let description = [{ One copy moves a window of the array to or from a `buffer`. }];
  let parameters = (ins "BufferType":$buffer);
  let assemblyFormat = "`<` qualified($buffer) `>`";
}

def Tile_Scalar : AnyTypeOf<[AnySignlessInteger, AnyFloat, Tile_PointerType]>;
def Tile_Tile : RankedTensorOf<[Tile_Scalar], [HasRankGreaterOrEqualPred<1>], "tile">;
def Tile_Value : AnyTypeOf<[Tile_Scalar, Tile_Tile]>;
class Tile_ScalarOrTileOf<list<Type> types> : AnyTypeOf<!listconcat(types, [RankedTensorOf<types>])>;
def Tile_Pointers : Tile_ScalarOrTileOf<[Tile_PointerType]>;
def Tile_Mask : Tile_ScalarOrTileOf<[I1]>;
def Tile_TileOrBuffer : AnyTypeOf<[Tile_Tile, Tile_BufferType]>;

//===-- Enumerations --------------------------------------------------------------------------===//

// Each case is given as [C++ name, spelling].
class Tile_Enum<string name, list<list<string>> cases>
    : I32EnumAttr<name, "", !foreach(i, !range(cases), I32EnumAttrCase<cases[i][0], i, cases[i][1]>)> {
  let cppNamespace = "::despina::tile";
}

def Tile_Cache : Tile_Enum<"Cache", [
  ["Default", "none"], ["CA", "ca"], ["CG", "cg"], ["CS", "cs"], ["CV", "cv"], ["WB", "wb"],
  ["WT", "wt"]]>;
def Tile_Eviction : Tile_Enum<"Eviction", [
  ["Normal", "evict_normal"], ["First", "evict_first"], ["Last", "evict_last"]]>;
def Tile_Semantic : Tile_Enum<"Semantic", [
  ["Relaxed", "relaxed"], ["Acquire", "acquire"], ["Release", "release"], ["AcqRel", "acq_rel"]]>;
def Tile_Scope : Tile_Enum<"Scope", [["Gpu", "gpu"], ["Cta", "cta"], ["Sys", "sys"]]>;
def Tile_AtomicKind : Tile_Enum<"AtomicKind", [
  ["Add", "add"], ["FAdd", "fadd"], ["And", "and"], ["Or", "or"], ["Xor", "xor"], ["Max", "max"],
  ["Min", "min"], ["UMax", "umax"], ["UMin", "umin"], ["Exchange", "exch"],
  ["Load", "load"], ["Store", "store"]]>;
def Tile_Precision : Tile_Enum<"Precision", [
  ["Accurate", "accurate"], ["TF32", "tf32"], ["TF32x3", "tf32x3"], ["BF16x3", "bf16x3"],
  ["BF16x6", "bf16x6"], ["IEEE", "ieee"]]>;
def Tile_Hint : Tile_Enum<"Hint", [
  ["MultipleOf", "multiple_of"], ["MaxContiguous", "max_contiguous"],
  ["MaxConstancy", "max_constancy"]]>;

#endif
