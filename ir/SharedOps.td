// Ops on shared memory and the units that work on it asynchronously. Only passes make them.

def SharedMemory : Resource<"::despina::tile::SharedMemory">;

def Tile_StageOp : Tile_Op<"stage", [MemoryEffects<[MemAlloc<SharedMemory>]>]> {
  let summary = "Puts a tile in a new buffer, which lives until its last use";
  let description = [{ `%b = tile.stage %x : tensor<4x4xf32, #a> -> !tile.buffer<...>` }];
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_BufferType:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` qualified(type($result))";
  let hasVerifier = 1;
}

def Tile_FetchOp : Tile_Op<"fetch"> {
  let summary = "Reads a buffer into registers, in any layout";
  let description = [{ `%x = tile.fetch %b : !tile.buffer<...> -> tensor<4x4xf32, #b>` }];
  let arguments = (ins Arg<Tile_BufferType, "", [MemRead<SharedMemory>]>:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` qualified(type($source)) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_TransposeBufferOp : Tile_Op<"transpose_buffer", [Pure]> {
  let summary = "The same bytes, seen as the transposed matrix";
  let arguments = (ins Tile_BufferType:$source);
  let results = (outs Tile_BufferType:$result);
  let assemblyFormat = [{
    $source attr-dict `:` qualified(type($source)) `->` qualified(type($result))
  }];
}

def Tile_ProxyFenceOp : Tile_Op<"proxy_fence"> {
  let summary = "Puts a thread's accesses to shared memory before those of the asynchronous units";
  let assemblyFormat = "attr-dict";
}

//===-- Rings ---------------------------------------------------------------------------------===//

def Tile_RingOp : Tile_Op<"ring", [MemoryEffects<[MemAlloc<SharedMemory>]>]> {
  let summary = "An empty queue, through which loads run ahead of their uses";
  let description = [{
    The producer does `acquire`, copies and `commit`; the consumer does `await`, reads and
    `release`. Slots go round in order, and the ring keeps count, so no index appears in the IR.

    A `bulk` ring is filled by the producer, and each slot has a full and an empty mbarrier.
    Any other is filled by `tile.copy_async`, from the same threads that consume it. It needs no
    barriers if it is `per_thread`: each thread reads only what it copied.
  }];
  let arguments = (ins UnitAttr:$bulk, UnitAttr:$per_thread);
  let hasVerifier = 1;
  let results = (outs Tile_RingType:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

class Tile_RingStep<string mnemonic, list<Trait> traits = []> : Tile_Op<mnemonic, traits> {
  let arguments = (ins Tile_RingType:$ring);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring))";
}

class Tile_SlotOp<string mnemonic> : Tile_RingStep<mnemonic> {
  let results = (outs Variadic<Tile_BufferType>:$buffers);
  let assemblyFormat = [{
    $ring attr-dict `:` qualified(type($ring)) custom<SlotTypes>(ref(type($ring)), type($buffers))
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$ring), [{
    $_state.addOperands(ring);
    for (auto buffer : ::mlir::cast<RingType>(ring.getType()).getBuffers())
      $_state.addTypes(buffer);
  }]>];
}

def Tile_AcquireOp : Tile_SlotOp<"acquire"> {
  let summary = "Waits until the next slot is empty, and gives its buffers to fill";
}

def Tile_CommitOp : Tile_RingStep<"commit"> {
  let summary = "Says that every copy into the acquired slot has been started";
}

def Tile_AwaitOp : Tile_SlotOp<"await"> {
  let summary = "Waits until the next slot is full, and gives its buffers to read";
  let description = [{
    For a ring of `tile.copy_async`, `pending` is how many later slots have been committed.
  }];
  let arguments = (ins Tile_RingType:$ring, DefaultValuedAttr<I32Attr, "0">:$pending);
}

def Tile_ReleaseOp : Tile_RingStep<"release"> {
  let summary = "Gives back the oldest slot that the consumer holds";
}

def Tile_PostOp : Tile_Op<"post"> {
  let summary = "Sends a tile from the consumer to a producer, through a bulk ring of one buffer";
  let description = [{
    It waits only if every slot is full. Whatever the consumer has done to memory comes before
    the `tile.collect` that receives the tile.
  }];
  let arguments = (ins Tile_Tile:$value, Tile_RingType:$ring);
  let assemblyFormat = "$value `to` $ring attr-dict `:` type($value) `,` qualified(type($ring))";
}

def Tile_CollectOp : Tile_Op<"collect"> {
  let summary = "Waits for the next tile that was posted to a ring, in a producer of one warp";
  let arguments = (ins Tile_RingType:$ring);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring)) `->` type($result)";
}

def Tile_CopyAsyncOp : Tile_Op<"copy_async", [Tile_MaskedLike<"ptr">]> {
  let summary = "Starts a copy from pointers into a buffer, with zero where the mask is false";
  let arguments = !con(
    (ins Tile_Pointers:$ptr, Optional<Tile_Mask>:$mask, Tile_BufferType:$buffer),
    Tile_CacheHints, Tile_AccessFacts);
  let assemblyFormat = [{
    $ptr (`if` $mask^)? `to` $buffer attr-dict `:` type($ptr) `,` qualified(type($buffer))
  }];
}

//===-- The copy engine -----------------------------------------------------------------------===//

def Tile_ViewOp : Tile_Op<"view", [Pure, AttrSizedOperandSegments]> {
  let summary = "An array of the given extents and strides, all launch invariants";
  let description = [{
    The contiguous axis comes first and has no entry in `strides`, which count elements. The first
    two axes are those of the buffer; a window has extent one along any others.
  }];
  let arguments = (ins Tile_PointerType:$base, Variadic<I64>:$extents, Variadic<I64>:$strides);
  let results = (outs Tile_ViewType:$result);
  let assemblyFormat = [{
    $base `[` $extents `]` `by` `[` $strides `]` attr-dict
    `:` qualified(type($base)) `->` qualified(type($result))
  }];
}

def Tile_CopyViewOp : Tile_Op<"copy_view", [TypesMatchWith<"the buffer is the view's", "view",
    "buffer", "::mlir::cast<ViewType>($_self).getBuffer()">]> {
  let summary = "Starts a copy of the window at `origin` into a buffer of the acquired slot";
  let description = [{
    Elements outside the view's extents arrive as zero. With `multicast`, both blocks of the cluster
    run it with the same origin, and each fetches a share for both.
  }];
  let arguments = (ins Tile_ViewType:$view, Variadic<I32>:$origin, Tile_BufferType:$buffer,
                       Tile_RingType:$ring, UnitAttr:$multicast);
  let assemblyFormat = [{
    $view `[` $origin `]` `to` $buffer `of` $ring attr-dict
    `:` qualified(type($view)) `,` qualified(type($ring))
  }];
}

def Tile_StoreViewOp : Tile_Op<"store_view"> {
  let summary = "Stores a tile to the window at `origin`, but nothing outside the view's extents";
  let description = [{
    The tile passes through `staging`, a piece at a time, and the copies may finish as late as the
    end of the kernel. If it `overwrites` what an earlier trip may have written, every warp's
    earlier copies complete first.
  }];
  let arguments = (ins Tile_ViewType:$view, Variadic<I32>:$origin, Tile_Tile:$value,
                       Tile_RingType:$staging, UnitAttr:$overwrites);
  let assemblyFormat = [{
    $view `[` $origin `]` `,` $value `through` $staging attr-dict
    `:` qualified(type($view)) `,` type($value) `,` qualified(type($staging))
  }];
}

//===-- Warpgroups ----------------------------------------------------------------------------===//

def Tile_WarpgroupDotOp : Tile_Op<"warpgroup_dot", [AllTypesMatch<["acc", "result"]>]> {
  let summary = "Starts `acc + lhs @ rhs` on Hopper's asynchronous tensor cores";
  let description = [{
    Until a `tile.dot_wait` covers it, the result may only be the accumulator of another such
    product, and the operands must stay as they are. Float32 operands count as tf32.

    Two warpgroups alternate at what lies from a product that `begins_turn` through one that
    `ends_turn`.
  }];
  let arguments = (ins Tile_TileOrBuffer:$lhs, Tile_BufferType:$rhs, Tile_Tile:$acc,
                       UnitAttr:$unsigned_lhs, UnitAttr:$unsigned_rhs,
                       UnitAttr:$begins_turn, UnitAttr:$ends_turn);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $acc attr-dict `:` type($lhs) `,` qualified(type($rhs)) `->` type($result)
  }];
}

def Tile_DotWaitOp : Tile_Op<"dot_wait"> {
  let summary = "Waits until only the latest `pending` warpgroup products may be unfinished";
  let description = [{
    It passes on the results of the finished ones, and keeps the operands in `reads` alive.
  }];
  let arguments = (ins Variadic<Tile_Tile>:$values, Variadic<Tile_TileOrBuffer>:$reads,
                       I32Attr:$pending);
  let results = (outs Variadic<Tile_Tile>:$results);
  let traits = [AttrSizedOperandSegments,
                RangedTypesMatchWith<"it passes the values on", "values", "results", "$_self">];
  let assemblyFormat = [{
    $pending `(` ($values^ `:` type($values))? `)` (`reads` $reads^ `:` type($reads))? attr-dict
  }];
}

def Tile_SpecializeOp : Tile_Op<"specialize", [SingleBlockImplicitTerminator<"YieldOp">]> {
  let summary = "Runs `producers` on an added warpgroup, and `consumer` on the other warps";
  let description = [{
    Each producer has a warp, in order, and one thread of it runs. If it has tiles, all of its warp
    runs it, or the whole warpgroup if its tiles span that. Producers meet the
    consumer only through rings, and each fills its own buffers of a slot. Nothing follows this op.

    Every thread starts with `launch_registers`, and then trades for its side's share. Without
    them, none is traded.
  }];
  let arguments = (ins OptionalAttr<I32Attr>:$launch_registers,
                       OptionalAttr<I32Attr>:$producer_registers,
                       OptionalAttr<I32Attr>:$consumer_registers);
  let regions = (region SizedRegion<1>:$consumer, VariadicRegion<SizedRegion<1>>:$producers);
  let assemblyFormat = "attr-dict-with-keyword `producers` $producers `consumer` $consumer";
  let extraClassDeclaration = [{
    static constexpr unsigned kWarps = 4;
    /// How many threads run a producer.
    static unsigned threadsOf(mlir::Region &producer);
  }];
  let hasVerifier = 1;
}
