#include "python/native/Torch.h"

#include <dlfcn.h>

namespace despina {
namespace {

/// A tensor's Python object starts with its `at::Tensor`, which is one pointer.
void *const *unpack(py::handle tensor) { return reinterpret_cast<void *const *>(tensor.ptr() + 1); }

std::vector<uint16_t> watchedKeys;
bool (*isKeyIncluded)(uint16_t) = nullptr;

} // namespace

bool Torch::isTensor(py::handle object) {
  py::object torch = py::module_::import("sys").attr("modules").attr("get")("torch");
  return py::hasattr(torch, "Tensor") && py::isinstance(object, torch.attr("Tensor"));
}

const Torch *Torch::of(py::handle tensor) {
  static Torch torch; // Guarded by the GIL.
  static std::optional<bool> isUsable;
  if (!isUsable) {
    void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    auto find = [&]<typename Function>(Function &function, const char *symbol) {
      return library && (function = reinterpret_cast<Function>(dlsym(library, symbol)));
    };
    isUsable =
        reinterpret_cast<uintptr_t>(*unpack(tensor)) == tensor.attr("_cdata").cast<uintptr_t>() &&
        find(torch.isNegated, "_ZN2at6native6is_negERKNS_6TensorE") &&
        find(torch.isInference, "_ZN2at6native12is_inferenceERKNS_6TensorE") &&
        find(torch.bumpVersion, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE") &&
        find(torch.storageOffset, "aoti_torch_get_storage_offset") &&
        find(torch.storageSize, "aoti_torch_get_storage_size");
  }
  return *isUsable ? &torch : nullptr;
}

void Torch::noteWrite(py::handle tensor) {
  const Torch *torch = of(tensor);
  if (!torch)
    py::module_::import("despina._arguments").attr("note_write")(tensor);
  else if (!torch->isInference(unpack(tensor))) // Those have no version.
    torch->bumpVersion(unpack(tensor));
}

void Torch::watch(std::vector<uint16_t> keys) {
  watchedKeys = std::move(keys);
  if (void *library = dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD))
    isKeyIncluded = reinterpret_cast<decltype(isKeyIncluded)>(
        dlsym(library, "_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE"));
}

bool Torch::isWatched() {
  return isKeyIncluded ? llvm::any_of(watchedKeys, isKeyIncluded) : !watchedKeys.empty();
}

bool Torch::holdsValues(py::handle tensor, uint64_t address, uint64_t bytes,
                        unsigned elementBytes) const {
  int64_t offset = 0, size = 0;
  if (isNegated(unpack(tensor)) || storageOffset(unpack(tensor), &offset) != 0)
    return false;
  uint64_t skipped = offset * elementBytes;
  return address != skipped && storageSize(unpack(tensor), &size) == 0 &&
         skipped + bytes <= static_cast<uint64_t>(size);
}

} // namespace despina
