// The simulated device: it runs PTX on the host, and reports what would go wrong on a GPU.

#pragma once

#include "runtime/Device.h"

namespace despina {

/// `computeCapability` is 80, 86, 89 or 90.
std::unique_ptr<Device> createSimulator(unsigned computeCapability);

} // namespace despina
