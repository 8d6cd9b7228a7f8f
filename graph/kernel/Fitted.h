// The cost model's constants. They are fitted, by least squares on the logarithm, to the times of
// some thousands of generated kernels on an H100. `bench/modules.py --launches` shows what is left.

#pragma once

namespace despina::graph::fitted {

// Instructions of a thread.
constexpr double kCall = 0.994;        // For each that graph/ir/Functions.cpp lists past the first.
constexpr double kAccess = 2.8;        // For the address of a tile.
constexpr double kVector = 4.74;       // For each load or store.
constexpr double kMaskedVector = 3.63; // More, if it has a condition.
constexpr double kCachedVector = 2.93; // For a load of bytes that one before it had.
constexpr double kAtomic = 8.1;
constexpr double kDivision = 1.7; // For each quotient in the index of an element.
constexpr double kTerm = 1.46;    // Of a reduction.
constexpr double kShuffle = 0.71;
constexpr double kTurn = 0.808; // For an element that changes threads.
constexpr double kDot = 9.23;
constexpr double kSplitResult = 3.82;  // For each result of a float32 product.
constexpr double kSplitFactor = 8.82;  // For each element of its factors.
constexpr double kStagedFactor = 1.31; // For each element of another product's factors.
constexpr double kFoldedFactor = 1.21; // More, if it has several axes one way.
constexpr double kRaggedFactor = 13.4; // More, if an inner one of those is no power of two.
constexpr double kWarpProduct = 0.62;  // For each `mma.sync`.
constexpr double kFragment = 0.65;     // For each 16 bytes that those read.
constexpr double kTrip = 6.47;

// Clocks from end to end.
constexpr double kInstructionClocks = 1.95; // From one of a warp's instructions to its next.
constexpr double kColdClocks = 0.27;        // More, to fetch one that runs for the first time.
constexpr double kExchangeClocks = 27.4;    // A reduction within a warp.
constexpr double kBarrierClocks = 16.9;     // More, if it crosses warps.
constexpr double kDotClocks = 55.1;
constexpr double kSplitDotClocks = 24.2; // More, in float32.
constexpr double kBatchDotClocks = 53;   // More, for a batch.
constexpr double kBlockClocks = 40.7;    // To start a block,
constexpr double kWarpClocks = 5.93;     // and each of its warps.

// Shares of the latency of a load.
constexpr double kFirstLoad = 0.499;
constexpr double kLaterLoad = 0.0413; // Loads outside loops start together, but for this.
constexpr double kLoopStart = 0.55;
constexpr double kLoopTrip = 0.258;      // A loop's loads run some trips ahead.
constexpr double kUnalignedTrip = 0.413; // More, if some are too narrow to be copied asynchronously.
constexpr double kStateTrip = 0.688;

// Times, relative to the machine's best.
constexpr double kWarpgroupTime = 1.04;
constexpr double kWarpTime = 0.72;
constexpr double kSharedTime = 0.34;
constexpr double kStagingTime = 0.48;
constexpr double kSpecialTime = 0.84;
constexpr double kIssueTime = 1.35;
constexpr double kPathTime = 0.986; // From a multiprocessor to the L2 cache.
constexpr double kCacheTime = 0.884;
constexpr double kMemoryTime = 1;
constexpr double kStoreTime = 1.02;
constexpr double kShortRun = 1.35;       // More, for each line of the cache that is partly used.
constexpr double kShortMemoryRun = 0.35; // The same, in the device's memory.
constexpr double kSectorWaste = 0.52;    // How much of a partly used sector is paid for.
constexpr double kUnhidden = 0.45;       // What units other than the busiest add.
constexpr double kUnhiddenFed = 0.4;     // The same, where a producer warp feeds the tensor cores.
constexpr double kSerialTensor = 0.62;   // What one program alone waits for its products,
constexpr double kSerialPath = 1.02;     // for its bytes,
constexpr double kSerialFed = 1.04;      // and for all of these if a producer warp feeds it.
constexpr double kLastWave = 0.37;       // How much of an unfilled wave is paid for.

// Registers of a thread.
constexpr double kBaseRegisters = 41;
constexpr double kHeldRegisters = 0.826;    // For each that a tile would need.
constexpr double kTermRegisters = 0.76;     // For each term of a reduction, while it runs.
constexpr double kResultRegisters = 0.51;   // For each result of a product, while it runs.
constexpr double kSplitRegisters = 1.46;    // More, in float32.
constexpr double kFactorRegisters = 2.75;   // For each element of a float32 left factor.
constexpr double kFragmentRegisters = 0.64; // For each word that `mma.sync` reads.
constexpr double kSpill = 1.5; // The slowdown for each 100% too many, beside products. It is set
// high, since such kernels vary from fine to fifty times as slow.
constexpr double kSweep = 0.61; // The slowdown of a tile that `tile-large` cuts.

constexpr double kStart = 1.01; // Of the machine's time for a launch, as these overlap.

} // namespace despina::graph::fitted
