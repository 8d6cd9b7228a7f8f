#include "python/native/Replay.h"

#include "python/native/Arrays.h"
#include "python/native/Launcher.h"
#include "python/native/Simulation.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace llvm;

namespace despina {
namespace {

/// Also finds their stream. Fails if one is not a plain array, or they are on different devices.
bool readAddresses(const py::tuple &arrays, SmallVectorImpl<uint64_t> &addresses, int gpu,
                   Stream &stream) {
  for (py::handle object : arrays) {
    Array array;
    if (!readArray(object, array) || array.device != gpu)
      return false;
    if (addresses.empty())
      stream = array.currentStream().value_or(nullptr);
    addresses.push_back(array.pointer.bits);
  }
  return true;
}

void shift(CallArgument &pointer, uint64_t bytes) {
  for (uint64_t *address : {&pointer.bits, &pointer.begin, &pointer.end})
    *address += bytes;
}

} // namespace

Replay::Replay(const py::function &work, const py::tuple &arrays,
               std::vector<std::vector<unsigned>> given)
    : places(std::move(given)) {
  SaveAndRestore during(recording, &launches);
  work();
  SmallVector<uint64_t> addresses;
  Stream stream;
  if (launches.size() != places.size() ||
      !readAddresses(arrays, addresses, launches.front().call.gpu, stream))
    launches.clear();
  for (auto [launch, own] : zip(launches, places))
    for (auto [pointer, place] : zip(launch.call.arguments, own))
      shift(pointer, -addresses[place]);
}

bool Replay::run(const py::tuple &arrays) const {
  SmallVector<uint64_t, 32> addresses;
  Stream stream = nullptr;
  if (launches.empty() || areLaunchesObserved() ||
      !readAddresses(arrays, addresses, launches.front().call.gpu, stream))
    return false;
  SmallVector<std::pair<Call, std::shared_ptr<const CompiledKernel>>, 4> ready;
  ready.reserve(launches.size());
  for (auto [launch, own] : zip(launches, places)) {
    auto &[call, code] = ready.emplace_back(launch.call, nullptr);
    call.stream = stream;
    for (auto [pointer, place] : zip(call.arguments, own))
      shift(pointer, addresses[place]);
    code = launch.version->kernel.find(call);
    if (!code || !launch.version->wrappers.contains(code.get()))
      return false;
  }
  if (launches.front().call.gpu == Call::simulator) {
    for (auto [launch, each] : zip(launches, ready))
      simulate(*each.second, launch.version->wrappers.lookup(each.second.get()), each.first);
    return true;
  }
  check(withoutGil([&]() -> Error {
    for (const auto &[call, code] : ready)
      if (Error error = code->launch(call, {}))
        return error;
    return Error::success();
  }));
  return true;
}

} // namespace despina
