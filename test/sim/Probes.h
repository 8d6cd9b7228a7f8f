// Probes: fragments of PTX that run on random inputs, on a GPU or on the simulator, so that the two
// can be compared. probes.txt has them, with digests of what an H100 gave, and explains their form.

#pragma once

#include "runtime/Device.h"

namespace despina::probes {

struct Probe {
  size_t offset = 0;                 ///< Of its digest in the file.
  std::string digest;                ///< As recorded.
  std::vector<std::string> variants; ///< One for each combination of its alternatives.
  std::string values;                ///< The `values` line that is in force.
  TensorMapShape tensor;             ///< The `tensor` line that is in force.
};

std::vector<Probe> parse(llvm::StringRef text);

/// A kernel around one variant. It takes the address of `memory`, and a tensor map.
struct Kernel {
  Kernel(const Probe &probe, llvm::StringRef variant);

  /// Runs it on a copy of `memory` that is at `address` on the device.
  llvm::Error launch(Device &device, uint64_t address) const;
  /// Continues `crc` over `memory`.
  uint32_t digest(uint32_t crc) const;

  std::string ptx;
  std::vector<uint64_t> memory;

private:
  KernelInfo info;
  TensorMapShape tensor;
  unsigned blocks = 0;
  bool hasDoubles = false;
};

std::string formatDigest(uint32_t crc);

} // namespace despina::probes
