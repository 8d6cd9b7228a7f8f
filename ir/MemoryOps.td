// Ops on global memory.

def GlobalMemory : Resource<"::despina::tile::GlobalMemory">;

class Tile_PointsTo<string value> : TypesMatchWith<"the pointers point to `" # value # "`", "ptr",
    value, "::despina::tile::pointeeTypeOf($_self)">;
class Tile_MaskedLike<string pointers> : OptionalTypesMatchWith<"the mask covers the pointers",
    pointers, "mask", "::despina::tile::maskTypeOf($_self)">;

// What the address analysis proved of an access, whatever its layout. Along `axis`, every aligned
// group of `span` elements is consecutive in memory; every aligned group of `run` elements also
// starts at a multiple of its size in bytes; and the mask is the same over every aligned group of
// `mask_run`. All three are powers of two.
defvar Tile_AccessFacts = (ins
  DefaultValuedAttr<I32Attr, "0">:$axis, DefaultValuedAttr<I32Attr, "1">:$span,
  DefaultValuedAttr<I32Attr, "1">:$run, DefaultValuedAttr<I32Attr, "1">:$mask_run);

defvar Tile_CacheHints = (ins
  DefaultValuedAttr<Tile_Cache, "Cache::Default">:$cache,
  DefaultValuedAttr<Tile_Eviction, "Eviction::Normal">:$eviction);

def Tile_AddPtrOp : Tile_Op<"addptr", [Pure, Elementwise, AllTypesMatch<["ptr", "result"]>]> {
  let summary = "Moves pointers by a signed number of elements";
  let description = [{ `%q = tile.addptr %p, %i : tensor<8x!tile.ptr<f32>>, tensor<8xi32>` }];
  let arguments = (ins Tile_Pointers:$ptr, Tile_ScalarOrTileOf<[I32, I64]>:$offset);
  let results = (outs Tile_Pointers:$result);
  let assemblyFormat = "$ptr `,` $offset attr-dict `:` type($result) `,` type($offset)";
  let hasFolder = 1;
}

def Tile_PointerCastOp : Tile_Op<"pointer_cast", [Pure, Elementwise]> {
  let summary = "The same address as another pointer type, as an i64, or from one";
  let description = [{ `%p = tile.pointer_cast %address : i64 -> !tile.ptr<f32>` }];
  let arguments = (ins Tile_ScalarOrTileOf<[Tile_PointerType, I64]>:$source);
  let results = (outs Tile_ScalarOrTileOf<[Tile_PointerType, I64]>:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Tile_LoadOp : Tile_Op<"load", [
    AttrSizedOperandSegments, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
    Tile_PointsTo<"result">, Tile_MaskedLike<"ptr">,
    OptionalTypesMatchWith<"`other` is like the result", "ptr", "other",
                           "::despina::tile::pointeeTypeOf($_self)">]> {
  let summary = "Reads global memory";
  let description = [{
    Where the mask is false the result is `other`, or zero. `read_only` says that nothing in the
    launch writes the array.
        %x = tile.load %p if %live else %fill : tensor<128x!tile.ptr<f32>>
  }];
  let arguments = !con(
    (ins Tile_Pointers:$ptr, Optional<Tile_Mask>:$mask, Optional<Tile_Value>:$other),
    Tile_CacheHints, (ins UnitAttr:$is_volatile, UnitAttr:$read_only), Tile_AccessFacts);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$ptr (`if` $mask^)? (`else` $other^)? attr-dict `:` type($ptr)";
}

def Tile_PrefetchOp : Tile_Op<"prefetch", [
    MemoryEffects<[MemWrite<DefaultResource>]>, Tile_MaskedLike<"ptr">]> {
  let summary = "Asks the L2 cache for the line at every `step`-th pointer along `axis`";
  let description = [{ `tile.prefetch %p if %live axis 0 by 32 : tensor<128x!tile.ptr<f32>>` }];
  let arguments = (ins Tile_Pointers:$ptr, Optional<Tile_Mask>:$mask, I32Attr:$axis,
                       ConfinedAttr<I32Attr, [IntPositive]>:$step);
  let assemblyFormat = "$ptr (`if` $mask^)? `axis` $axis `by` $step attr-dict `:` type($ptr)";
}

def Tile_StoreOp : Tile_Op<"store", [Tile_PointsTo<"value">, Tile_MaskedLike<"ptr">]> {
  let summary = "Writes global memory";
  let description = [{ `tile.store %p, %x if %live : tensor<128x!tile.ptr<f32>>` }];
  let arguments = !con(
    (ins Arg<Tile_Pointers, "", [MemWrite<GlobalMemory>]>:$ptr, Tile_Value:$value,
         Optional<Tile_Mask>:$mask),
    Tile_CacheHints, Tile_AccessFacts);
  let assemblyFormat = "$ptr `,` $value (`if` $mask^)? attr-dict `:` type($ptr)";
}

def Tile_AtomicOp : Tile_Op<"atomic", [
    Tile_PointsTo<"value">, Tile_PointsTo<"result">, Tile_MaskedLike<"ptr">]> {
  let summary = "Updates each element once, atomically, and returns what it held";
  let description = [{
    A `load` ignores `value`, and a `store` returns nothing of use.

        %old = tile.atomic fadd acq_rel gpu %p, %x : !tile.ptr<f32>
  }];
  let arguments = !con(
    (ins Tile_AtomicKind:$kind, Tile_Semantic:$semantic, Tile_Scope:$scope,
         Arg<Tile_Pointers, "", [MemRead<GlobalMemory>, MemWrite<GlobalMemory>]>:$ptr,
         Tile_Value:$value, Optional<Tile_Mask>:$mask),
    Tile_AccessFacts);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $kind $semantic $scope $ptr `,` $value (`if` $mask^)? attr-dict `:` type($ptr)
  }];
}

def Tile_CompareExchangeOp : Tile_Op<"compare_exchange", [
    Tile_PointsTo<"expected">, Tile_PointsTo<"value">, Tile_PointsTo<"result">]> {
  let summary = "Stores `value` where memory holds the bits of `expected`; returns what it held";
  let description = [{ `%old = tile.compare_exchange acquire gpu %p, %0, %1 : !tile.ptr<i32>` }];
  let arguments = (ins Tile_Semantic:$semantic, Tile_Scope:$scope,
    Arg<Tile_Pointers, "", [MemRead<GlobalMemory>, MemWrite<GlobalMemory>]>:$ptr,
    Tile_Value:$expected, Tile_Value:$value);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $semantic $scope $ptr `,` $expected `,` $value attr-dict `:` type($ptr)
  }];
}

def Tile_ScratchOp : Tile_Op<"scratch", [MemoryEffects<[MemAlloc]>]> {
  let summary = "Uninitialized memory for `count` elements, private to the program";
  let description = [{
    It is aligned to 16 bytes and overlaps nothing else. With `shared` it lies in shared memory.

        %row = tile.scratch 4096 : !tile.ptr<f32>
  }];
  let arguments = (ins I64Attr:$count, UnitAttr:$shared);
  let results = (outs Tile_PointerType:$result);
  let assemblyFormat = "$count attr-dict `:` qualified(type($result))";
}
