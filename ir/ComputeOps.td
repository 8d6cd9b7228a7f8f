// Computation that `arith` and `math` lack.

def Tile_DotOp : Tile_Op<"dot", [Pure, AllTypesMatch<["acc", "result"]>]> {
  let summary = "`acc + lhs @ rhs`, over an optional leading batch axis";
  let description = [{
    `precision` matters for float32 operands alone. 8-bit integers are signed unless marked.

        %c = tile.dot %a, %b, %acc : tensor<64x32xf16>, tensor<32x8xf16> -> tensor<64x8xf32>
  }];
  let arguments = (ins Tile_Tile:$lhs, Tile_Tile:$rhs, Tile_Tile:$acc,
                       DefaultValuedAttr<Tile_Precision, "Precision::Accurate">:$precision,
                       UnitAttr:$unsigned_lhs, UnitAttr:$unsigned_rhs);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $acc attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let hasVerifier = 1;
}

class Tile_CombiningOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, !listconcat([RecursiveMemoryEffects, SameOperandsShape], traits)> {
  let results = (outs Variadic<Tile_Tile>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $sources `axis` $axis attr-dict-with-keyword `:` type($sources) `->` type($results) $combiner
  }];
  let hasRegionVerifier = 1;
}

def Tile_ReduceOp : Tile_CombiningOp<"reduce"> {
  let summary = "Combines the elements along `axis`, which is left with extent one";
  let description = [{
    The combiner takes one scalar of each source, then another of each, and must be associative and
    commutative.

        %sum = tile.reduce %x axis 1 : tensor<4x8xf32> -> tensor<4x1xf32> {
        ^bb0(%a: f32, %b: f32):
          %c = arith.addf %a, %b : f32
          tile.yield %c : f32
        }
  }];
  let arguments = (ins Variadic<Tile_Tile>:$sources, I32Attr:$axis);
}

def Tile_ScanOp : Tile_CombiningOp<"scan"> {
  let summary = "Each element combined with all before it along `axis`";
  let description = [{
    The combiner is as for `tile.reduce`, but need not commute: what was met earlier comes first.
    With `reverse` the scan starts from the last element.
  }];
  let arguments = (ins Variadic<Tile_Tile>:$sources, I32Attr:$axis, UnitAttr:$reverse);
}

def Tile_HistogramOp : Tile_Op<"histogram", [Pure, OptionalTypesMatchWith<
    "the mask covers the source", "source", "mask", "::despina::tile::maskTypeOf($_self)">]> {
  let summary = "How many elements equal 0, 1, 2, ...; others are not counted";
  let description = [{ `%counts = tile.histogram %x : tensor<100xi32> -> tensor<8xi32>` }];
  let arguments = (ins 1DTensorOf<[I32]>:$source, Optional<Tile_Mask>:$mask);
  let results = (outs 1DTensorOf<[I32]>:$result);
  let assemblyFormat = "$source (`if` $mask^)? attr-dict `:` type($source) `->` type($result)";
}

def Tile_ExternOp : Tile_Op<"extern", [Pure, Elementwise]> {
  let summary = "Calls a function of libdevice on each element";
  let description = [{ `%y = tile.extern "__nv_tanhf"(%x) : (tensor<8xf32>) -> tensor<8xf32>` }];
  let arguments = (ins StrAttr:$symbol, Variadic<Tile_Value>:$args);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$symbol `(` $args `)` attr-dict `:` functional-type($args, $result)";
}

def Tile_InlineAsmOp : Tile_Op<"inline_asm", [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Runs the user's PTX on `pack` elements at a time";
  let description = [{
    Operands and results are all scalars, or all tiles of one shape and layout.

        %y = tile.inline_asm "tanh.approx.f32 $0, $1;", "=r,r" (%x) {pack = 1 : i32, is_pure}
            : (tensor<8xf32>) -> tensor<8xf32>
  }];
  let arguments = (ins StrAttr:$text, StrAttr:$constraints, Variadic<Tile_Value>:$args,
                       I32Attr:$pack, UnitAttr:$is_pure);
  let results = (outs Variadic<Tile_Value>:$results);
  let assemblyFormat = [{
    $text `,` $constraints `(` $args `)` attr-dict `:` functional-type($args, $results)
  }];
}

def Tile_RoundToTF32Op : Tile_Op<"round_to_tf32", [Pure, Elementwise, SameOperandsAndResultType]> {
  let summary = "The nearest float32 with ten bits of fraction";
  let arguments = (ins Tile_ScalarOrTileOf<[F32]>:$source);
  let results = (outs Tile_ScalarOrTileOf<[F32]>:$result);
  let assemblyFormat = "$source attr-dict `:` type($result)";
}

def Tile_InvariantDivOp : Tile_Op<"invariant_div", [Pure, AllTypesMatch<["dividend", "result"]>]> {
  let summary = "Signed division by a launch invariant, through a reciprocal from the host";
  let description = [{
    `non_negative` says that neither operand is below zero, which saves handling the signs.

        %row = tile.invariant_div %p, %n : tensor<64xi32>
  }];
  let arguments = (ins Tile_ScalarOrTileOf<[I32]>:$dividend, I32:$divisor, UnitAttr:$non_negative);
  let results = (outs Tile_ScalarOrTileOf<[I32]>:$result);
  let assemblyFormat = "$dividend `,` $divisor attr-dict `:` type($result)";
}

def Tile_RescaleOp : Tile_Op<"rescale", [Pure, SameOperandsAndResultType]> {
  let summary = "`source * factor`, where the factor is nearly always one";
  let description = [{ A thread whose factors are all one branches round the work. }];
  let arguments = (ins RankedTensorOf<[F32]>:$source, RankedTensorOf<[F32]>:$factor);
  let results = (outs RankedTensorOf<[F32]>:$result);
  let assemblyFormat = "$source `,` $factor attr-dict `:` type($result)";
}
