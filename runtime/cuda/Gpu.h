// A GPU, as one context sees it. That is the thread's current context if it is on the GPU, and may
// be a green one, with only some multiprocessors. Otherwise it is the primary context, which
// PyTorch, CuPy, JAX and the CUDA runtime share. Each method makes it current for as long as it
// runs.

#pragma once

#include "runtime/Device.h"
#include "runtime/cuda/Driver.h"

#include <mutex>
#include <optional>

namespace despina {

class Gpu final : public Device {
public:
  /// GPUs are numbered as in CUDA. The result lives until the process ends.
  static llvm::Expected<Gpu &> get(int ordinal);
  static llvm::Expected<int> count();
  /// Unlike `get`, this makes no context, and so takes none of the GPU's memory.
  static llvm::Expected<std::string> nameOf(int ordinal);
  /// The GPU of this thread's current context, or else the first.
  static llvm::Expected<int> currentOrdinal();
  /// The GPU that owns the memory at `address`, or nothing for pageable host memory.
  static llvm::Expected<std::optional<int>> ownerOf(uint64_t address);

  const DeviceProperties &properties() const override { return description; }
  llvm::Expected<std::unique_ptr<LoadedKernel>> load(llvm::StringRef ptx,
                                                     const KernelInfo &info) override;
  llvm::Error encodeTensorMap(const TensorMapShape &shape, TensorMap &map) override;
  llvm::Expected<uint64_t> allocateScratch(uint64_t bytes, Stream stream) override;
  llvm::Error releaseScratch(uint64_t address, Stream stream) override;

  int driverVersion() const { return driver.version; }
  llvm::Expected<int> attribute(CUdevice_attribute which) const;

  llvm::Expected<uint64_t> allocate(uint64_t bytes);
  llvm::Error release(uint64_t address);
  /// Either address may be on the host.
  llvm::Error copy(uint64_t to, uint64_t from, uint64_t bytes, Stream stream);
  llvm::Error clear(uint64_t address, uint64_t bytes, Stream stream);

  llvm::Error synchronize(Stream stream);
  /// Makes later work on `waiter` wait for the work that is now queued on `stream`.
  llvm::Error waitFor(Stream waiter, Stream stream);
  llvm::Expected<bool> isCapturing(Stream stream);

  /// Returns a new event that marks the end of the work now queued on `stream`.
  llvm::Expected<CUevent> recordEvent(Stream stream);
  /// Waits for `stop`.
  llvm::Expected<float> millisecondsBetween(CUevent start, CUevent stop);
  void destroyEvent(CUevent event);

private:
  class Function;

  explicit Gpu(const Driver &driver) : driver(driver) {}
  static llvm::Expected<Gpu &> find(const Driver &driver, int ordinal);
  llvm::Error open(int ordinal, CUcontext chosen);

  /// Runs `calls`, which returns a CUresult, with the context current.
  template <typename Calls>
  llvm::Error run(const llvm::Twine &action, Calls calls) const;

  const Driver &driver;
  CUdevice device = 0;
  CUcontext context = nullptr;
  DeviceProperties description;
  bool hasPools = false;
  std::mutex poolMutex;
  CUmemoryPool scratchPool = nullptr;
};

} // namespace despina
