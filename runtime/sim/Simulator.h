// The simulated device: it runs PTX on the host, and reports what would go wrong on a GPU.

#pragma once

#include "runtime/Device.h"

namespace despina {

/// Of a GPU whose compute capability is at least 80, as 90 is for 9.0.
std::unique_ptr<Device> createSimulator(unsigned computeCapability);

} // namespace despina
