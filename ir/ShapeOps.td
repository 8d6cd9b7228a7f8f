// Ops that make tiles and move their elements, without computing on them.

class Tile_MoveOp<string mnemonic>
    : Tile_Op<mnemonic, [Pure, Tile_MovesElements, SameOperandsAndResultElementType]> {
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tile_RangeOp : Tile_Op<"range", [Pure]> {
  let summary = "Consecutive integers from `start`";
  let description = [{ `%i = tile.range 0 : tensor<50xi32>` }];
  let arguments = (ins SI32Attr:$start);
  let results = (outs 1DTensorOf<[I32]>:$result);
  let assemblyFormat = "$start attr-dict `:` type($result)";
}

def Tile_SplatOp : Tile_Op<"splat", [Pure, Tile_MovesElements, TypesMatchWith<
    "the source is an element", "result", "source", "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "A tile with one scalar everywhere";
  let description = [{ `%t = tile.splat %x : tensor<4x8xf32>` }];
  let arguments = (ins Tile_Scalar:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Tile_ExtractOp : Tile_Op<"extract", [Pure, Tile_MovesElements, TypesMatchWith<
    "the result is an element", "source", "result", "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "The scalar in a tile of one element";
  let description = [{ `%x = tile.extract %t : tensor<1x1xf32>` }];
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Scalar:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tile_BroadcastOp : Tile_MoveOp<"broadcast"> {
  let summary = "Repeats a tile along axes of extent one";
  let description = [{ `%t = tile.broadcast %row : tensor<1x8xf32> -> tensor<4x8xf32>` }];
  let arguments = (ins Tile_Tile:$source);
}

def Tile_ReshapeOp : Tile_MoveOp<"reshape"> {
  let summary = "The same elements in row-major order, under another shape";
  let description = [{ `%column = tile.reshape %x : tensor<8xf32> -> tensor<8x1xf32>` }];
  let arguments = (ins Tile_Tile:$source);
}

def Tile_PermuteOp : Tile_MoveOp<"permute"> {
  let summary = "Axis i of the result is axis `order[i]` of the source";
  let description = [{ `%t = tile.permute %x [1, 0] : tensor<4x8xf32> -> tensor<8x4xf32>` }];
  let arguments = (ins Tile_Tile:$source, DenseI32ArrayAttr:$order);
  let assemblyFormat = "$source $order attr-dict `:` type($source) `->` type($result)";
}

def Tile_SliceOp : Tile_MoveOp<"slice"> {
  let summary = "Element i along `axis` is the source's element `start + i * step`";
  let description = [{
    The step may be negative. `x[:, 1::2]` is

        %odd = tile.slice %x axis 1 from 1 by 2 : tensor<4x8xf32> -> tensor<4x4xf32>
  }];
  let arguments = (ins Tile_Tile:$source, I32Attr:$axis, SI32Attr:$start, SI32Attr:$step);
  let assemblyFormat = [{
    $source `axis` $axis `from` $start `by` $step attr-dict `:` type($source) `->` type($result)
  }];
}

def Tile_ConcatOp : Tile_MoveOp<"concat"> {
  let summary = "`lhs`, then `rhs`, along `axis`";
  let description = [{
    `%t = tile.concat %a, %b axis 0 : tensor<3xf32>, tensor<5xf32> -> tensor<8xf32>`
  }];
  let arguments = (ins Tile_Tile:$lhs, Tile_Tile:$rhs, I32Attr:$axis);
  let assemblyFormat = [{
    $lhs `,` $rhs `axis` $axis attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let hasFolder = 0;
}

def Tile_GatherOp : Tile_Op<"gather", [Pure, AllElementTypesMatch<["source", "result"]>,
                                       AllShapesMatch<["indices", "result"]>]> {
  let summary = "Picks from `source` along `axis`, at run-time indices";
  let description = [{
    `%t = tile.gather %x[%i] axis 0 : tensor<8xf32>, tensor<3xi32> -> tensor<3xf32>`
  }];
  let arguments = (ins Tile_Tile:$source, RankedTensorOf<[I32]>:$indices, I32Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $source `[` $indices `]` `axis` $axis attr-dict
    `:` type($source) `,` type($indices) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_ConvertOp : Tile_MoveOp<"convert"> {
  let summary = "The same tile in another layout";
  let arguments = (ins Tile_Tile:$source);
}
