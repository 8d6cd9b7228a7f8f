#include "codegen/Embedded.h"

llvm::StringRef despina::libdeviceBitcode() {
  alignas(4) static const unsigned char kBytes[] = {
#embed "libdevice.10.bc"
  };
  return {reinterpret_cast<const char *>(kBytes), sizeof kBytes};
}
