// Runs a fragment of PTX on the simulator, inside a kernel that gives it:
//
//   %x, %y        two arrays of 4096 words, one after the other in memory; x[i] starts as i
//   %s            16 KB of shared memory, and %bar, the address of room for eight mbarriers
//   %t, %w, %c    the thread, the warp and the block
//   %xt, %yt, %st the thread's own word of x, y and shared memory
//   %first, %w0   whether this is thread 0, and whether it is in warp 0
//   %map          a tensor map of x as 128 rows of 32 words, with a swizzled box of 32 rows
//   %r<n>, %f<n>, %d<n>, %p<n>   registers
//
// `WAIT(address, parity)` waits for a phase of an mbarrier.

#pragma once

#include "runtime/Device.h"

#include <gtest/gtest.h>

#include <optional>

namespace despina {

class Simulation : public testing::Test {
protected:
  /// Returns the error's message, or nothing.
  std::string run(llvm::StringRef body);
  void expectQuiet(llvm::StringRef body) { EXPECT_EQ(run(body), ""); }
  void expectError(llvm::StringRef body, llvm::StringRef part);
  void expectFault(llvm::StringRef body, KernelFault::Kind kind, llvm::StringRef part);
  /// The body must run quietly. Without any one of its lines that end in `//! text`, it must fail
  /// with a message that has the text.
  void expectMarkedLinesNeeded(llvm::StringRef body);

  uint32_t x(size_t i) const { return memory[i]; }
  uint32_t y(size_t i) const { return memory[words + i]; }

  static constexpr size_t words = 4096;
  unsigned threads = 64, blocks = 1, clusterSize = 1, target = 90;
  GridMode gridMode = GridMode::Direct;
  std::string declarations;
  SimulatorOptions options;

  std::optional<KernelFault::Kind> faultKind;
  std::vector<uint32_t> memory;
};

} // namespace despina
