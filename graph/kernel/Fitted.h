// The cost model's constants. They are fitted, by least squares on the logarithm, to the times of
// some thousands of generated kernels on an H100. `bench/modules.py --launches` shows what is left.

#pragma once

namespace despina::graph::fitted {

// Instructions of a thread.
constexpr double kCall = 0.809;        // For each that graph/ir/Functions.cpp lists past the first.
constexpr double kAccess = 2.48;       // For the address of a tile.
constexpr double kVector = 5.08;       // For each load or store.
constexpr double kMaskedVector = 4.22; // More, if it has a condition.
constexpr double kCachedVector = 2.44; // For a load of bytes that one before it had.
constexpr double kAtomic = 8.45;
constexpr double kDivision = 1.54; // For each quotient in the index of an element.
constexpr double kTerm = 1.53;     // Of a reduction.
constexpr double kShuffle = 0.37;
constexpr double kTurn = 1.21; // For an element that changes threads.
constexpr double kDot = 10.1;
constexpr double kSplitResult = 5.26;   // For each result of a float32 product.
constexpr double kSplitFactor = 8.54;   // For each element of its factors.
constexpr double kStagedFactor = 1.38;  // For each element of another product's factors.
constexpr double kFoldedFactor = 0.855; // More, if it has several axes one way.
constexpr double kRaggedFactor = 15.7;  // More, if an inner one of those is no power of two.
constexpr double kWarpProduct = 0.55;   // For each `mma.sync`.
constexpr double kFragment = 0.71;      // For each 16 bytes that those read.
constexpr double kTrip = 6.28;

// Clocks from end to end.
constexpr double kInstructionClocks = 1.69; // From one of a warp's instructions to its next.
constexpr double kColdClocks = 0.41;        // More, to fetch one that runs for the first time.
constexpr double kExchangeClocks = 49.9;    // A reduction within a warp.
constexpr double kBarrierClocks = 14.6;     // More, if it crosses warps.
constexpr double kDotClocks = 34.7;
constexpr double kSplitDotClocks = 23.2; // More, in float32.
constexpr double kBatchDotClocks = 45.8; // More, for a batch.
constexpr double kBlockClocks = 50;      // To start a block,
constexpr double kWarpClocks = 6.45;     // and each of its warps.

// Shares of the latency of a load.
constexpr double kFirstLoad = 0.35;
constexpr double kLaterLoad = 0.038; // Loads outside loops start together, but for this.
constexpr double kLoopStart = 0.57;
constexpr double kLoopTrip = 0.16;      // A loop's loads run some trips ahead.
constexpr double kUnalignedTrip = 0.29; // More, if some are too narrow to be copied asynchronously.
constexpr double kStateTrip = 0.58;

// Times, relative to the machine's best.
constexpr double kWarpgroupTime = 0.878;
constexpr double kWarpTime = 0.59;
constexpr double kSharedTime = 0.41;
constexpr double kStagingTime = 0.54;
constexpr double kSpecialTime = 0.66;
constexpr double kIssueTime = 1.39;
constexpr double kPathTime = 1.04; // From a multiprocessor to the L2 cache.
constexpr double kCacheTime = 0.874;
constexpr double kMemoryTime = 1.01;
constexpr double kStoreTime = 1.36;
constexpr double kShortRun = 1.3;        // More, for each line of the cache that is partly used.
constexpr double kShortMemoryRun = 0.37; // The same, in the device's memory.
constexpr double kSectorWaste = 0.49;    // How much of a partly used sector is paid for.
constexpr double kUnhidden = 0.38;       // What units other than the busiest add.
constexpr double kUnhiddenFed = 0.41;    // The same, where a producer warp feeds the tensor cores.
constexpr double kSerialTensor = 0.41;   // What one program alone waits for its products,
constexpr double kSerialPath = 1.11;     // for its bytes,
constexpr double kSerialFed = 0.993;     // and for all of these if a producer warp feeds it.
constexpr double kLastWave = 0.63;       // How much of an unfilled wave is paid for.

// Registers of a thread.
constexpr double kBaseRegisters = 46.1;
constexpr double kHeldRegisters = 0.816;    // For each that a tile would need.
constexpr double kSpreadRegisters = 0.42;   // More, where threads each hold a copy of a broadcast.
constexpr double kCallRegisters = 0.816;    // For each element of a long function, while it runs.
constexpr double kProducerShare = 0.872;    // What is left beside a producer warp.
constexpr double kTermRegisters = 0.47;     // For each term of a reduction, while it runs.
constexpr double kResultRegisters = 0.44;   // For each result of a product, while it runs.
constexpr double kSplitRegisters = 0.78;    // More, in float32.
constexpr double kFactorRegisters = 2.01;   // For each element of a float32 left factor.
constexpr double kFragmentRegisters = 1.69; // For each word that `mma.sync` reads.
constexpr double kSpill = 1.5; // The slowdown for each 100% too many, beside products. It is set
// high, since such kernels vary from fine to fifty times as slow.
constexpr double kSweep = 0.4; // The slowdown of a tile that `tile-large` cuts.

constexpr double kStart = 0.985; // Of the machine's time for a launch, as these overlap.

} // namespace despina::graph::fitted
