// The simulator gives the bits that an H100 gave, for every probe in probes.txt.

#include "runtime/sim/Simulator.h"
#include "test/sim/Probes.h"

#include <gtest/gtest.h>

using namespace despina;

static constexpr unsigned char recorded[] = {
#embed "probes.txt"
};

TEST(Hardware, EveryProbeMatchesTheH100) {
  std::unique_ptr<Device> simulator = createSimulator(90);
  std::vector<probes::Probe> all =
      probes::parse({reinterpret_cast<const char *>(recorded), sizeof(recorded)});
  ASSERT_FALSE(all.empty());
  for (const probes::Probe &probe : all) {
    SCOPED_TRACE("values " + probe.values + ": " + probe.variants[0]);
    uint32_t crc = 0;
    for (const std::string &variant : probe.variants) {
      probes::Kernel kernel(probe, variant);
      auto address = reinterpret_cast<uint64_t>(kernel.memory.data());
      EXPECT_EQ(llvm::toString(kernel.launch(*simulator, address)), "");
      crc = kernel.digest(crc);
    }
    EXPECT_EQ(probes::formatDigest(crc), probe.digest);
  }
}
