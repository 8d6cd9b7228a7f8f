// Runs each probe on the GPU, and writes the digests of the results into the file of probes:
//
//     build/bin/despina-record-probes test/sim/probes.txt
//
// To see how the simulator differs, run it with `--dump` and again with `--simulate --dump`, and
// compare the two folders.

#include "runtime/cuda/Gpu.h"
#include "runtime/sim/Simulator.h"
#include "test/sim/Probes.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Parallel.h"

using namespace despina;
namespace cl = llvm::cl;

static llvm::Error runOnGpu(probes::Kernel &kernel) {
  llvm::Expected<Gpu &> gpu = Gpu::get(0);
  if (!gpu)
    return gpu.takeError();
  auto host = reinterpret_cast<uint64_t>(kernel.memory.data());
  uint64_t bytes = kernel.memory.size() * 8;
  llvm::Expected<uint64_t> address = gpu->allocate(bytes);
  if (!address)
    return address.takeError();
  if (llvm::Error error = gpu->copy(*address, host, bytes, nullptr))
    return error;
  if (llvm::Error error = kernel.launch(*gpu, *address))
    return error;
  if (llvm::Error error = gpu->copy(host, *address, bytes, nullptr))
    return error;
  return gpu->synchronize(nullptr);
}

static llvm::Error writeFile(const llvm::Twine &path, llvm::StringRef contents) {
  return llvm::writeToOutput(path.str(), [&](llvm::raw_ostream &os) {
    os << contents;
    return llvm::Error::success();
  });
}

/// Writes the kernel, and its memory before and after.
static llvm::Error dump(const std::string &stem, const probes::Kernel &kernel,
                        std::vector<uint64_t> before) {
  llvm::append_range(before, kernel.memory);
  return llvm::joinErrors(
      writeFile(stem + ".ptx", kernel.ptx),
      writeFile(stem + ".bin", {reinterpret_cast<const char *>(before.data()), before.size() * 8}));
}

int main(int argc, char **argv) {
  cl::opt<std::string> path(cl::Positional, cl::Required, cl::desc("<probes>"));
  cl::opt<std::string> folder("dump", cl::desc("Write each kernel and its memory to this folder"));
  cl::opt<bool> simulate("simulate", cl::desc("Run on the simulator, and record nothing"));
  cl::ParseCommandLineOptions(argc, argv);
  llvm::ExitOnError exitOnError("error: ");
  std::string text =
      exitOnError(llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(path)))->getBuffer().str();

  std::vector<probes::Probe> all = probes::parse(text);
  std::unique_ptr<Device> simulator = createSimulator(90);
  llvm::Error failures = llvm::parallelForEachError(all, [&](const probes::Probe &probe) {
    uint32_t crc = 0;
    for (auto [index, variant] : llvm::enumerate(probe.variants)) {
      probes::Kernel kernel(probe, variant);
      std::vector<uint64_t> before = kernel.memory;
      auto host = reinterpret_cast<uint64_t>(kernel.memory.data());
      llvm::Error error = simulate ? kernel.launch(*simulator, host) : runOnGpu(kernel);
      if (!error && !folder.empty())
        error = dump(llvm::formatv("{0}/{1}-{2}", folder.getValue(), &probe - all.data(), index),
                     kernel, before);
      if (error)
        return llvm::createStringError(variant + "\n  " + llvm::toString(std::move(error)));
      crc = kernel.digest(crc);
    }
    llvm::copy(probes::formatDigest(crc), &text[probe.offset]);
    return llvm::Error(llvm::Error::success());
  });
  if (!simulate)
    exitOnError(writeFile(path, text));
  exitOnError(std::move(failures));
}
