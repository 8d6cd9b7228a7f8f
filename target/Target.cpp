// Limits are from the CUDA C++ Programming Guide. The H100's rates and latencies are what
// bench/machine.py measures. The other rows have their data sheets' rates and the H100's latencies.

#include "target/Target.h"

#include "llvm/ADT/STLExtras.h"

using namespace despina;
using enum Feature;

// clang-format off
static constexpr std::initializer_list<Feature>
    kAda = {Fp8Casts, Fp8WarpProducts},
    kHopper = {Fp8Casts, Warpgroups, CopyEngine, Clusters, Multicast, MatrixStores, WideAtomics,
               EvenTF32, DependentLaunch, WideSums},
    kLargeBlackwell = {Fp8Casts, CopyEngine, Clusters, Multicast, MatrixStores, WideAtomics,
                       EvenTF32, DependentLaunch, WideSums},
    kSmallBlackwell = {Fp8Casts, Fp8WarpProducts, CopyEngine, Clusters, MatrixStores, WideAtomics,
                       EvenTF32, DependentLaunch, WideSums};

static constexpr Architecture kTable[] = {
  //                PTX                      shared   warps blocks SMs   GHz   tensor cores fp32 L2  memory
  {"sm_80",   80,  80, 0,  {},              {164 << 10, 64, 32, 108}, {1.41, 1024, 1024, 64,  30, 12}},
  {"sm_86",   86,  80, 0,  {},              {100 << 10, 48, 16, 84},  {1.74, 512,  512,  128, 16, 5}},
  {"sm_89",   89,  80, 81, kAda,            {100 << 10, 48, 24, 142}, {2.52, 512,  512,  128, 14, 2.4}},
  // Leads of 2 and 4 MB both sped row kernels up, and 8 MB slowed some by a tenth.
  {"sm_90a",  90,  80, 80, kHopper,         {228 << 10, 64, 32, 132}, {1.85, 2048, 1190, 128, 28, 12.3},
   {}, {.leadBytes = 3 << 20, .loneRowBytes = 256 << 10}},
  {"sm_100a", 100, 86, 86, kLargeBlackwell, {228 << 10, 64, 32, 148}, {1.85, 4096, 1024, 128, 36, 27}},
  {"sm_103a", 103, 88, 88, kLargeBlackwell, {228 << 10, 64, 32, 160}, {1.85, 4096, 1024, 128, 36, 25}},
  {"sm_120a", 120, 87, 87, kSmallBlackwell, {100 << 10, 48, 24, 170}, {2.41, 512,  512,  128, 16, 4}},
  {"sm_121a", 121, 88, 88, kSmallBlackwell, {100 << 10, 48, 24, 48},  {2.41, 512,  512,  128, 16, 2.2}},
};
// clang-format on

Target::Target() : Target(*parse("sm_90a")) {}

llvm::ArrayRef<Architecture> Target::all() { return kTable; }

std::optional<Target> Target::parse(llvm::StringRef name) {
  for (const Architecture &row : kTable)
    if (row.name == name)
      return Target(row);
  return std::nullopt;
}

std::optional<Target> Target::forDevice(unsigned capability) {
  for (const Architecture &row : llvm::reverse(kTable))
    if (Target(row).runsOn(capability))
      return Target(row);
  return std::nullopt;
}

std::string Target::choices() {
  std::string text;
  for (const Architecture &row : kTable)
    text += (text.empty() ? "" : &row == &all().back() ? " or " : ", ") + row.name.str();
  return text;
}

bool Target::has(Feature feature) const { return llvm::is_contained(row->features, feature); }

bool Target::runsOn(unsigned capability) const {
  return row->name.ends_with("a") ? capability == row->capability : capability >= row->capability;
}

unsigned Target::maxSharedBytes(unsigned blocks) const {
  return row->limits.sharedBytes / blocks - row->limits.reservedSharedBytes;
}
