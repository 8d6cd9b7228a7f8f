// Ops about the running program: its place in the grid, and what it prints, checks and promises.

def Tile_ProgramIdOp : Tile_Op<"program_id", [Pure]> {
  let summary = "This program's coordinate in the logical grid";
  let description = [{ `%x = tile.program_id 0` }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<2>]>:$axis);
  let results = (outs I32:$result);
  let assemblyFormat = "$axis attr-dict";
}

def Tile_NumProgramsOp : Tile_Op<"num_programs", [Pure]> {
  let summary = "The logical grid's extent";
  let description = [{ `%n = tile.num_programs 0` }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<2>]>:$axis);
  let results = (outs I32:$result);
  let assemblyFormat = "$axis attr-dict";
}

def Tile_BlockIdOp : Tile_Op<"block_id", [Pure]> {
  let summary = "This block's number in a flat or persistent launch";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_NumBlocksOp : Tile_Op<"num_blocks", [Pure]> {
  let summary = "The number of blocks in a flat or persistent launch";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_BeginProgramOp : Tile_Op<"begin_program", [MemoryEffects<[MemWrite<DefaultResource>]>]> {
  let summary = "Tells the simulator which program a persistent block now runs, for its messages";
  let arguments = (ins I32:$x, I32:$y, I32:$z);
  let assemblyFormat = "$x `,` $y `,` $z attr-dict";
}

def Tile_RequireOp : Tile_Op<"require", [MemoryEffects<[MemWrite<DefaultResource>]>]> {
  let summary = "The kernel is only for launches in which this launch invariant is at least zero";
  let description = [{
    The host checks it, and gives other launches the kernel compiled without speculation. Passes
    put it at the top of the function.
  }];
  let arguments = (ins AnySignlessInteger:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Tile_BarrierOp : Tile_Op<"barrier"> {
  let summary = "Waits for every thread that works on tiles, and orders their memory accesses";
  let assemblyFormat = "attr-dict";
}

def Tile_AwaitEarlierOp : Tile_Op<"await_earlier"> {
  let summary = "Waits until the launch before this one has ended, and its writes can be seen";
  let assemblyFormat = "attr-dict";
}

def Tile_StartLaterOp : Tile_Op<"start_later"> {
  let summary = "Lets the launch after this one start, if it is one that waits";
  let assemblyFormat = "attr-dict";
}

def Tile_PrintOp : Tile_Op<"print"> {
  let summary = "Prints each element of each value after the program's id and `prefix`";
  let description = [{
    With `formats`, the values have one shape and layout, and share a line: each is written by its
    conversion for `printf` (or in the usual way, if that is empty), and followed by its suffix.

        tile.print "x: " (%x : tensor<8xi32>) {is_signed = array<i1: true>}
  }];
  let arguments = (ins StrAttr:$prefix, Variadic<Tile_Value>:$values,
                       DenseBoolArrayAttr:$is_signed, UnitAttr:$hex,
                       OptionalAttr<StrArrayAttr>:$formats, OptionalAttr<StrArrayAttr>:$suffixes);
  let assemblyFormat = "$prefix (`(` $values^ `:` type($values) `)`)? attr-dict";
}

def Tile_AssertOp : Tile_Op<"assert"> {
  let summary = "Fails unless every element is true";
  let description = [{
    The simulator always checks it. The GPU does when the kernel is compiled with `debug`, and
    with `always`, which marks a path on which the source gives no value to go on with.
  }];
  let arguments = (ins Tile_Mask:$condition, StrAttr:$message, UnitAttr:$always);
  let assemblyFormat = "$condition `,` $message attr-dict `:` type($condition)";
}

def Tile_AssumeOp : Tile_Op<"assume"> {
  let summary = "The user's promise that a condition holds, which the simulator checks";
  let arguments = (ins Tile_Mask:$condition);
  let assemblyFormat = "$condition attr-dict `:` type($condition)";
}

def Tile_HintOp : Tile_Op<"hint", [NoMemoryEffect, Tile_MovesElements, SameOperandsAndResultType]> {
  let summary = "Passes a value on, with the user's promise about it along each axis";
  let description = [{ `%y = tile.hint multiple_of [1, 16] %x : tensor<8x64xi32>` }];
  let arguments = (ins Tile_Hint:$kind, DenseI64ArrayAttr:$amounts, Tile_Value:$source);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$kind $amounts $source attr-dict `:` type($result)";
}

def Tile_YieldOp : Tile_Op<"yield", [Pure, Terminator, ReturnLike]> {
  let summary = "Ends a region of a tile op";
  let arguments = (ins Variadic<AnyType>:$values);
  let builders = [OpBuilder<(ins), [{ /* No operands. */ }]>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}
