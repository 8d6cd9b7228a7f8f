// Every pass. passes/Pipeline.cpp puts them in order.

include "mlir/Pass/PassBase.td"

class TilePass<string name> : Pass<name, "::mlir::ModuleOp">;

//===-- On tiles without layouts --------------------------------------------------------------===//

def Contract : TilePass<"contract"> {
  let summary = "Decides which products are left unrounded";
  let description = [{
        x = a * b; y = x + c; z = d - x    =>    y = fma(a, b, c); z = fma(a, -b, d)

    A product is absorbed by all of its users or by none, so that it has one value: were it rounded
    for `max(x)` alone, `x - max(x)` would not be zero at the maximum. It runs before any pass
    copies a computation. A product that only a sum along an axis uses is marked `contract`, and no
    other is fused later.

    A mask of whole rows or columns does not stand in the way: `x + where(m, a * b, 0)` is one
    predicated instruction, and a chain of such sums adds its zeros once.
  }];
}

def RelaxAtomics : TilePass<"relax-atomics"> {
  let summary = "Drops the acquiring half of an atomic where no run could tell";
  let description = [{
        atomic_add(p, x, sem="acq_rel")    =>    atomic_add(p, x, sem="release")

    `acq_rel` is the default, and would keep every later load from starting early. It orders
    nothing after the program's last access. Nor can it be missed in a kernel whose atomics all
    commute, and that reads none of their results and nothing volatile: any program might have been
    the first.
  }];
}

def WidenOffsets : TilePass<"widen-offsets"> {
  let summary = "Computes the indices of large arrays in 64 bits";
  let description = [{
        at = pid * 1024 + arange(0, 1024)       at = i64(pid) * 1024 + i64(arange(0, 1024))
        store(out + at, at, at < n)       =>    store(out + at, i32(at), at < n)

    analysis/Indices.h says which integers are indices. Whatever looks at the high bits of
    one sees them all; any other user sees the low 32. Where an integer may be either an index or a
    hash, the kernel faults if that makes a difference.
  }];
}

def FlattenGrid : TilePass<"flatten-grid"> {
  let summary = "Recovers the program's ids from its block's number";
  let description = [{
    It runs when the grid is too large for the hardware's y or z axis, and the launch is then flat.

        program_id(1)    =>    block_id // num_programs(0) % num_programs(1)
  }];
}

def Simplify : TilePass<"simplify"> {
  let summary = "Folds, common subexpressions and dead code";
  let description = [{
    Besides the folds of each op, it computes an elementwise op before its operands are repeated,

        addi(broadcast %a, splat %b)    =>    broadcast(addi(%a, splat %b))

    folds `x + dot(a, b, 0)` into the accumulator unless `x` is only a broadcast, divides floats by
    a power of two with a product, drops masks that ranges prove true, and removes loop-carried
    values that feed only themselves. Apart from the accumulator, which counts as contraction, no
    result changes.
  }];
}

def AdvancePointers : TilePass<"advance-pointers"> {
  let summary = "Turns values that a loop advances into functions of its induction variable";
  let description = [{
        for k in range(0, K, 64):               for k in range(0, K, 64):
            x = load(p)                  =>         x = load(p0 + k * stride)
            p += 64 * stride

    An address is then an expression that can be recomputed in any layout, or for a later trip. A
    tile whose step is uniform but changes from trip to trip carries one scalar offset instead.
    Pointers and 32- and 64-bit integers are rewritten, in counted loops, when every trip advances
    them. `simplify` removes what is no longer carried.
  }];
}

def StageRows : TilePass<"stage-rows"> {
  let summary = "Load at once the vectors that a short loop sets against a whole tile";
  let description = [{
    Every warp reads such a vector, and all of them wait for it on every trip. One load before the
    loop puts those of all trips in shared memory:

        for j in range(min(n, 16)):                 table[:] = load(k + J[:, None] * s + i, J < n)
          row = load(k + j * s + i)         =>      for j in range(min(n, 16)):
          ... tile * row[None, :]                     ... tile * table[j][None, :]

    The loop must have from 8 to 32 trips at most, and the kernel no large products.
  }];
}

def Unroll : TilePass<"unroll"> {
  let summary = "Unrolls the loops that have a `loop_unroll_factor`, or that index tiles";
  let description = [{
        for i in range(0, n):     =>     for g in range(n // 2): f(2 * g); f(2 * g + 1)
            f(i)                         for i in range(n // 2 * 2, n): f(i)

    The factor is lowered if the body would pass 8,192 ops.

    A short loop that singles out a tile's rows, by `x[i]` or a mask such as `arange(0, 16) >= i`, is
    unrolled whole, unless it multiplies matrices or holds a loop. If only a run can tell whether it
    reaches the tile's end, a branch chooses between the two forms, and the unrolled one also drops
    the masks that are true everywhere.
  }];
}

def BoundDivisions : TilePass<"bound-divisions"> {
  let summary = "Makes divisions unsigned where no operand can be negative";
  let description = [{
        (pid * 128 + arange(0, 128)) % N     =>     require(N >= 0)
                                                    require(num_programs(0) * 128 <= 2^31)
                                                    remui(pid * 128 + arange(0, 128), N)

    A remainder of negative values breaks a run of consecutive addresses, so this is what lets such
    an access be wide. Ranges prove it where they can. Otherwise, for tiles, the host checks
    interval bounds at each launch (analysis/LaunchBounds.h). Loaded values and differences of
    varying values have no bounds, and stay signed.
  }];
}

def AddWarps : TilePass<"add-warps"> {
  let summary = "Gives 32 warps to a kernel whose tiles are too large for those it asked for";
  let description = [{
    A row of 32,768 elements then fits in registers, and the loops that `tile-large` makes for a
    longer one find it in the cache when they read it again. Kernels with dots, impure assembly or
    a limit on registers keep their warps.
  }];
}

def TileLarge : TilePass<"tile-large"> {
  let summary = "Turns tiles that do not fit in registers into loops over pieces";
  let description = [{
    Each store or reduction of a large tile becomes loops that compute its operands piece by piece:

        x = load(p + arange(0, 65536))          for i in range(0, 65536, 1024):
        store(q, sum(exp(x)))            =>         acc += exp(load(p + i + arange(0, 1024)))
                                                store(q, sum(acc))

    A later loop reads the array again if nothing can have changed it; otherwise the tile is kept
    in scratch memory, as is one that a loop carries. Independent reductions share a loop. A scan
    carries its total, and a dot loops along K. Pieces past a mask's limit are not visited, those
    inside it are not masked, and those of an unaligned row start at its first aligned element, so
    the order of a float sum depends on the row's address.
    Scratch memory is shared memory while that has room, unless `keep-rows` is disabled.
    passes/tiling/Pieces.h and Sweep.h have the details.

    A block whose rows would evict those of another gets its multiprocessor to itself.

    A tile is large if it would take more than half of the registers; in a kernel with dots, more
    than all of them. Printing, impure assembly, `atomic_cas` and combiners with loops or loads
    are not tiled: they get a remark and spill, or an error from eight times the size that fits.
  }];
}

def ShrinkLoads : TilePass<"shrink-loads"> {
  let summary = "Loads an element once where a run of neighbours has the same address";
  let description = [{
    Packed weights and the scales of groups are read like this:

        k = arange(0, 128)[:, None]                   k = arange(0, 16)[:, None]
        w = load(packed + k // 8 * n + j)      =>     w = repeat(load(packed + k * n + j), 8)

    The smaller tile is then what waits in a pipeline, and what moves between threads. The mask
    must repeat with the addresses, and both must follow from ranges and scalars.
  }];
}

def Hoist : TilePass<"hoist"> {
  let summary = "Moves invariant computations and loads out of loops";
  let description = [{
        for i in range(lo, hi):                 g = load(gain + c, mask=lo < hi)
            y = x * load(gain + c)       =>     for i in range(lo, hi):
                                                    y = x * g

    A load moves if its loop is counted, cannot write its array and does not synchronize with
    other programs, and while the loads moved so far leave enough registers. Gathers,
    promises and anything under a branch stay where they are.
  }];
}

def AnalyzeAccesses : TilePass<"analyze-accesses"> {
  let summary = "Records on each load, store and atomic how wide it can be";
  let description = [{
        tile.load %p if %live    =>    tile.load %p if %live {axis = 1, span = 64, run = 8,
                                                              mask_run = 8, read_only}

    analysis/Regularity.h describes the analysis. `mask_run` divides the extent even when there is no
    mask, so a group is never part padding. Where no axis is contiguous, `axis` is a guess at the
    one with the smallest stride.
  }];
}

def StreamLastReads : TilePass<"stream-last-reads"> {
  let summary = "Lets the cache drop a row once the last of several loops has read it";
  let description = [{
        for j in range(0, n, 1024): top = max(top, load(row + j))
        for j in range(0, n, 1024): store(out + j, exp(load(row + j) - top))

    The second loop's load and store become `.cs`, so that they do not evict the rows that other
    programs have yet to read again. Accesses with a hint of the user's keep it. Kernels with dots,
    arrays that every program reads alike, and accesses narrower than 16 bytes are left alone.
  }];
}

def DivideByInvariants : TilePass<"divide-by-invariants"> {
  let summary = "Divides by a launch invariant with a reciprocal that the host computes";
  let description = [{
        p % n     =>     p - tile.invariant_div(p, n) * n

    Only 32-bit signed divisions by something other than a constant are rewritten. A remainder is
    then no longer recognizable, so this runs after the passes that read addresses.
  }];
}

def ScaleMaxima : TilePass<"scale-maxima"> {
  let summary = "Multiplies a maximum or minimum by a positive factor, instead of every element";
  let description = [{
    Rounding keeps order, so the result has the same bits. In a softmax the products that remain
    then fuse with their subtractions, and take no instructions of their own.

        max(x * s)    =>    max(x) * s

    The factor is a float32 constant or, in a kernel with dots, an argument or a constant multiple
    of one. The launch is then required to give it between 2^-60 and 2^60.
  }];
}

//===-- Dots, pipelines and layouts -----------------------------------------------------------===//

def SplitDots : TilePass<"split-dots"> {
  let summary = "Rewrite each dot as products that the target's tensor cores have";
  let description = [{
    A float32 operand becomes a sum of narrower terms, and the dot a sum of their products:

        dot(a, b)    =>    dot(a0, b0) + (dot(a0, b1) + dot(a1, b0)) / 512     a = a0 + a1 / 512

    `tf32x3` and `bf16x3` have two terms and three products. `bf16x6`, which is also the default,
    has three terms, which hold every bit of a float32, and six products. Infinities and NaNs come
    out as they would from multiply-adds, but that the two-term forms round an operand within half
    a unit of the largest float up to infinity.

    Half-precision accumulators become float32, and fp8 operands float16 where the instruction that
    the dot will get has no fp8.
  }];
}

def ChooseLayouts : TilePass<"choose-layouts"> {
  let summary = "Give every tile a layout, and convert where two must meet";
  let description = [{
    Index and mask expressions are copied for each layout that uses them. The other tiles are
    joined into sets that must agree, and each set takes the cheapest of the layouts that its dots
    and memory accesses suggest, with costs weighted by trip counts. No conversion is ever removed,
    because only those that pay are inserted.

        %x = tile.load %p : tensor<64x64x!tile.ptr<f32>>
        %c = tile.dot %x, %w, %acc

    becomes a load whose 16-byte accesses land in the dot's operand registers, with `%w` in the same
    order of K. Operands that are better read from shared memory get a `tile.stage`, and on Hopper
    a dot of at least 64 rows on at least four warps becomes a `tile.warpgroup_dot`.

    Disabling `warpgroups` keeps to `mma.sync`. Disabling `park-operands` keeps the loop-invariant
    operands of `mma.sync` in registers however large they are.
  }];
}

def CopyEngine : TilePass<"copy-engine"> {
  let summary = "Give the loads and stores around large products to a producer and the copy engine";
  let description = [{
    A load whose pointers and mask describe a window of a strided array (passes/producer/View.h)
    goes straight to shared memory, through a ring:

        %x = tile.load %p if %live              %slot = tile.acquire %ring
        %b = tile.stage %x               =>     tile.copy_view %view[%k, %m] to %slot of %ring
        ... reads of %b                         tile.commit %ring
                                                %b = tile.await %ring
                                                ... reads of %b
                                                tile.release %ring

    Such a store becomes a `tile.store_view`, unless `bulk-stores` is disabled. What the compiler
    cannot prove of the offsets becomes a requirement, which the host checks at launch. Rings get
    the stages that shared memory has room for; one warpgroup leaves half of it to a second block,
    unless `share-multiprocessors` is disabled.

    Any other load whose addresses the producer can work out, such as gathered rows, takes the same
    kind of ring by `tile.copy_async`. So do tiles that feed no product, unless `feed-tiles` is
    disabled or shared memory runs short.

    Unless `post-atomics` is disabled, small atomics that only release, on arrays that nothing else
    touches, are posted to a spare warp (passes/producer/PostedAtomic.h).

    It needs arrays that the kernel does not write, and a loop of large products that loads a tile.
    A kernel with no loop streams its programs instead, unless `feed-programs` is disabled.
    `specialize-warps` must follow.
  }];
}

def Persist : TilePass<"persist"> {
  let summary = "Let each block run many programs, so that one's loads overlap the last one's end";
  let description = [{
    The kernel's body goes into a loop over `block_id, block_id + num_blocks, ...`. Where a loop's
    length follows `program_id 0`, blocks take programs in pairs from opposite ends.

    Where all programs run the same loops, blocks form clusters of two. Each producer works out the
    other's origins too, and a window that both want is fetched once and multicast, unless
    `multicast` is disabled. With an odd number of programs the last runs twice, so this needs a
    kernel that reads nothing that it writes, and writes nothing twice.

    Only kernels with bulk copies are changed. None is in which a program might wait for another,
    whose loops have lengths from memory, or whose programs work on only one side of a diagonal: the
    GPU shares those programs out more evenly.
  }];
}

def SpecializeWarps : TilePass<"specialize-warps"> {
  let summary = "Move the bulk copies to producers, which run ahead of the other warps";
  let description = [{
    A producer gets some of the copies and their rings' `acquire` and `commit`, with a copy of the
    loops, branches and addresses that they need. The consumer keeps everything else. One warp
    starts the `cp.async` of small tiles and another the TMA copies. Gathered rows take all four.
    A third makes the atomics that are posted. Scalars that a producer's loop would compute alike on
    each trip go before it, and those that the consumer loads go to the start of their program.
  }];
}

def OverlapDots : TilePass<"overlap-dots"> {
  let summary = "Schedule each block that has warpgroup products";
  let description = [{
    A list scheduler (passes/schedule/Schedule.h) starts each product when its operands are ready
    and registers allow, and fills its time with other work. A product is waited for at its first
    use, and its slots are released there. A loop's last products run on into the next trip if they
    only accumulate.

    Unless `rotate-dots` is disabled, the updates of a loop's last sums are also tried one trip
    late, and the schedule with the shortest trip wins. The shuffles of a sum that the loop only
    gathers, such as a softmax's total, are then late too.
  }];
}

def TakeTurns : TilePass<"take-turns"> {
  let summary = "Make two warpgroups alternate at the tensor cores";
  let description = [{
    In a loop that starts several products before it waits, on eight warps, one warpgroup starts its products
    while the other does its elementwise work. It runs after `place-barriers`, because a turn must
    not contain a barrier.
  }];
}

def DeadCode : TilePass<"dead-code"> {
  let summary = "Erase what nothing uses, whole chains at once, and leave layouts as they are";
}

//===-- On tiles with layouts -----------------------------------------------------------------===//

def PackPrograms : TilePass<"pack-programs"> {
  let summary = "Gives each block of a crowded launch several small programs, side by side";
  let description = [{
    A GPU starts only so many blocks a microsecond, and a program of a few hundred elements is over
    by then. So whatever depends on the program's id gains a leading axis:

        x = load(p + pid * 128 + arange(0, 128))        id = 8 * block + arange(0, 8)[:, None]
        store(q + pid, sum(x))                    =>    x = load(p + id * 128 + ..., id < programs)
                                                        store(q + id, sum(x, 1), id < programs)

    The axis goes to added warps, up to four, and then to registers. Each program keeps the layouts
    that it had, so its sums keep their order. A branch that programs
    may take differently becomes masks and selects.

    It leaves alone programs that differ in a loop's length, may skip much of their work, wait for
    each other, or have dots, histograms, printing or assembly.
  }];
}

def MergeReductions : TilePass<"merge-reductions"> {
  let summary = "Makes independent reductions across warps share one barrier";
  let description = [{
    Two reductions along the same axis of the same layout become one with both sources, where the
    first one stood. What the second needs moves up with it.

        %s = tile.reduce %x ... {addf}              %xx = arith.mulf %x, %x
        %xx = arith.mulf %x, %x             ==>     %s, %q = tile.reduce %x, %xx ... {addf, addf}
        %q = tile.reduce %xx ... {addf}

    Nothing moves past a loop or a dot, no load past a store that may change it, and no more loads
    than fill 32 registers. Reductions within a warp have no barrier, and are left alone.
  }];
}

def Prefetch : TilePass<"prefetch"> {
  let summary = "Brings into the L2 cache what a later block, or a later trip, will load";
  let description = [{
    A program that loads a row and then reduces it has nothing in flight for most of its life, and
    its registers keep other programs out. So it asks for the row of one some megabytes ahead:

        %x = tile.load %p(pid)      ==>     %x = tile.load %p(pid)
                                            tile.prefetch %p(pid + 256)

    There is one request for each cache line, in a layout of its own. In a sparse launch, a loop
    asks in the same way for some trips ahead of the loads that no ring took; in a fuller one, for
    the next trip of loads narrower than a word. Neither is done among dots. A loop of at most 32
    trips that loads short rows asks for them all, as early in the program as it can.

    It is done on Hopper, for addresses that follow from ranges and scalars and that differ between
    programs.
  }];
}

def Fuse : TilePass<"fuse"> {
  let summary = "Marks the ops that are computed piece by piece, as their users need them";
  let description = [{
    In a chain of ops marked `tile.fused`, one register goes from end to end before the next starts,
    so the tiles in between never exist whole. Registers that no user asks for, such as all but the
    first address of a vector, are not computed at all.

        %e = math.exp %x                        %e = math.exp %x {tile.fused}
        %y = arith.mulf %e, %w          ==>     %y = arith.mulf %e, %w {tile.fused}
        tile.store %p, %y                       tile.store %p, %y

    Offsets and masks are always fused, but not into a loop. Other work is put off past loads,
    stores and reductions only if its operands take no more registers than its result, and never
    past a dot, a loop or a step of a ring.
  }];
}

def ShareReciprocals : TilePass<"share-reciprocals"> {
  let summary = "Marks the divisions in which several of a thread's elements have one divisor";
}

def ShareRegisters : TilePass<"share-registers"> {
  let summary = "Divides a block's registers between its producer and its consumers";
}

def Report : TilePass<"report"> {
  let summary = "Remarks on the width of each access, and on the time that each loop should take";
}

def Fit : TilePass<"fit"> {
  let summary = "Runs the passes that plan a kernel, under the options that suit the machine";
  let description = [{
    If the plan needs more shared memory than a block has, one thing after another is given up, the
    cheapest first and `wgmma` last. Whatever turns out not to have helped is taken back.

    A kernel with products is also planned on more warps if it would spill, has too few for `wgmma`,
    or would be a multiprocessor's only warpgroup. It takes them if the forecast is clearly better.
    In the same way, a loop that reduces a few elements a thread may take half of its warps. The
    choice is made for an ordinary launch, so that sums keep their order at any crowding.
    Disabling `choose-warps` keeps the author's.
  }];
}

//===-- Shared memory -------------------------------------------------------------------------===//

def PipelineLoads : TilePass<"pipeline-loads"> {
  let summary = "Issues an innermost loop's loads some trips ahead of their uses";
  let description = [{
    A load can run ahead if the launch does not write its array, and its address and mask follow
    from the induction variable, invariants and other such loads. On trips past the end of the loop
    its mask is false, so any trip count is right.

    A tile that would go through shared memory anyway, such as an operand of a dot, is copied into a
    ring by `cp.async`, in the layout that its readers want. That takes one barrier a trip:

        scf.for %k ... {                      %ring = tile.ring; copies for the first two trips
          %x = tile.load %p(k)                scf.for %k ... {
          %a = tile.convert %x        ==>       %slot = tile.await %ring
          tile.dot %a, ...                      tile.copy_async %p(k + 2) to (tile.acquire %ring)
        }                                       tile.dot (tile.fetch %slot), ...

    The stages come from the loop or the launch, and are lowered to fit. Other large tiles take a
    ring if the loop has a dot or its own `num_stages`; where each thread reads back its own copies,
    that needs no barrier. Small tiles are loaded one trip ahead into registers. The first trips'
    loads move up, ahead of the loop's invariants. `cp.async` needs aligned runs of four bytes.

    A loop of a few trips, or over the grid, makes no copies for trips past its end.
    Blocks of one or two warps give up stages, down to two, to keep eight warps on a multiprocessor.
    In a sparse launch any loop's tiles take a ring, of up to 16 stages, unless `deepen-pipelines` is
    disabled. If the number of trips is not known, a plain copy of the loop serves short runs.
  }];
}

def OverlapFetches : TilePass<"overlap-fetches"> {
  let summary = "Reads each step of an `mma.sync` product from its ring during the step before";
  let description = [{
    A dot whose two operands are all that its ring holds becomes one dot for each step along K. The
    wait for the next slot moves up before the last step, and the loop carries the first:

        await; fetch 0; dot 0; fetch 1; dot 1    ==>    fetch 1; dot 0; await; fetch 0'; dot 1

    So the tensor cores have work while the warps meet at the barrier and the first reads return.
  }];
}

def AllocateShared : TilePass<"allocate-shared"> {
  let summary = "Gives every buffer, ring and scratch space its place in shared memory";
  let description = [{
    Owners whose live ranges do not meet share bytes. A range runs to the last use of anything that
    aliases the owner, through the ops that a fused use is part of, and around any loop that uses it
    from outside. Small owners keep their bytes to themselves while that costs no occupancy, since
    reuse costs a barrier.

        %y = tile.convert %x : tensor<64x64xf32, #rows> -> tensor<64x64xf32, #columns>

    gains `{tile.shared_offset = 0}`, and the module `tile.shared_bytes = 16384`. A remark gives the
    cost of every move between threads. It is an error if the kernel does not fit.
  }];
}

def PlaceBarriers : TilePass<"place-barriers"> {
  let summary = "Orders the accesses that two threads may make to one place";
  let description = [{
    A barrier goes before an access that may meet an earlier one from another thread, when either
    writes and no barrier lies between: in shared memory, and in global memory too, which keeps a
    program's loads and stores in order. An atomic that releases has one before it, and one that
    acquires has one after, if any access needs ordering. Barriers inside ops count.

        %b = tile.stage %x ...                %b = tile.stage %x ...
        scf.for ... {                         tile.barrier
          %y = tile.fetch %b ...      ==>     scf.for ... {
        }                                       %y = tile.fetch %b ...

    It runs after `allocate-shared`. Rings that the copy engine works on order themselves.
  }];
}

def PlaceFences : TilePass<"place-fences"> {
  let summary = "Orders threads' accesses to shared memory before those of the asynchronous units";
  let description = [{
    A proxy fence goes after tiles that are staged for a warpgroup product, and between the reads of
    a slot and its release to the copy engine. It stalls a warp for over a hundred clocks, so several
    share one, and a release is put off to where the warps wait for a product anyway:

        %x = tile.fetch %slot ...             %x = tile.fetch %slot ...
        tile.release %ring                    %p = tile.warpgroup_dot %x, ...
        %p = tile.warpgroup_dot %x, ...  =>   tile.proxy_fence
        tile.dot_wait 0(%p ...                tile.release %ring
                                              tile.dot_wait 0(%p ...
  }];
}

def AwaitFirst : TilePass<"await-first"> {
  let summary = "Makes a wait for the earlier launch the first thing that a kernel does";
  let description = [{
    No load may pass such a wait, so it keeps them all from running ahead. If no tile is loaded
    before it, it becomes a mark on the module instead, and the loads are free.
  }];
}

def FuseExponents : TilePass<"fuse-exponents"> {
  let summary = "Leaves a product unrounded on its way into an exponential, where none can tell";
  let description = [{
        exp2(x * s - m)    =>    exp2(fma(x, s, -m))

    `contract` cannot, when `m` is a maximum of the same product. While `|m|` is at most 64, leaving
    out the rounding changes the exponential by a few parts in a million: less than a cast to 16
    bits does, or the order of a long sum. So those must be its only uses, and a row with a larger
    `m` is rounded after all, by a `tile.rescale`.

    For the same uses, `exp(x - max(x))` becomes `exp2`, which takes subnormal results for zero: they
    stand beside a one. Any other `exp` among products that is only scaled and masked on its way to
    16 bits becomes the square of an `exp2`, which keeps them.
  }];
}

def PredicateLoads : TilePass<"predicate-loads"> {
  let summary = "Turns a loop's small branches around loads into masks, so that the loads can run ahead";
  let description = [{
        x = load(p) if c else 0    =>    x = where(c, load(p, mask=c), 0)

    A branch with products stays, and only its loads leave it, if they are small.
  }];
}

def SkipMasks : TilePass<"skip-masks"> {
  let summary = "Branches round a `where` on the trips on which its mask is true everywhere";
  let description = [{
    Attention masks every tile of scores, and only those on an edge need it. For a mask made of
    comparisons of affine indices, the corners of the tile tell.
  }];
}
