#include "jit/CompiledKernel.h"

#include "jit/CrashGuard.h"

#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace despina {
namespace {

/// Arithmetic wraps, as it does in the kernel.
int64_t apply(HostExpr::Op op, int64_t a, int64_t b) {
  auto wrapped = [](uint64_t value) { return static_cast<int64_t>(value); };
  uint64_t ua = a, ub = b;
  switch (op) {
  case HostExpr::Op::Add:
    return wrapped(ua + ub);
  case HostExpr::Op::Sub:
    return wrapped(ua - ub);
  case HostExpr::Op::Mul:
    return wrapped(ua * ub);
  case HostExpr::Op::Div:
    return b == 0 ? 0 : b == -1 ? wrapped(-ua) : a / b;
  case HostExpr::Op::Rem:
    return b == 0 ? a : b == -1 ? 0 : a % b;
  case HostExpr::Op::Min:
    return std::min(a, b);
  case HostExpr::Op::Max:
    return std::max(a, b);
  default:
    llvm_unreachable("not a binary operation");
  }
}

/// The shape that `recipe` has in this call, or nothing if the copy engine cannot take it.
std::optional<TensorMapShape> shapeOf(const TensorMapRecipe &recipe, const Call &call) {
  TensorMapShape shape;
  shape.address = evaluate(recipe.address, call);
  shape.rank = recipe.extents.size();
  shape.elementBytes = recipe.elementBytes;
  shape.swizzleBytes = recipe.swizzleBytes;
  copy(recipe.box, shape.box.begin());
  bool valid = shape.address != 0 && shape.address % 16 == 0;
  for (auto [expr, extent] : zip(recipe.extents, shape.extents)) {
    extent = evaluate(expr, call);
    valid &= extent >= 1 && extent <= uint64_t{1} << 32;
  }
  for (auto [expr, stride] : zip(recipe.strideBytes, shape.strideBytes)) {
    stride = evaluate(expr, call);
    valid &= stride % 16 == 0 && stride < uint64_t{1} << 40;
  }
  return valid ? std::optional(shape) : std::nullopt;
}

/// A model launches the same few arrays again and again, so each thread keeps its recent maps.
Error encodeCached(Device &device, const TensorMapShape &shape, TensorMap &map) {
  struct Entry {
    TensorMap map;
    TensorMapShape shape;
    Device *device = nullptr;
  };
  thread_local std::vector<Entry> recent(256);
  Entry &entry = recent[hash_combine(shape.address, shape.box[0], shape.box[1]) % recent.size()];
  if (entry.device != &device || entry.shape != shape) {
    if (Error error = device.encodeTensorMap(shape, map))
      return error;
    entry = {map, shape, &device};
  }
  map = entry.map;
  return Error::success();
}

} // namespace

int64_t evaluate(const HostExpr &expr, const Call &call) {
  SmallVector<int64_t, 8> stack;
  for (auto [op, operand] : expr.steps) {
    if (op == HostExpr::Op::Constant) {
      stack.push_back(operand);
    } else if (op == HostExpr::Op::Argument) {
      const CallArgument &argument = call.arguments[operand];
      stack.push_back(
          SignExtend64(argument.bits, argument.isPointer ? 64 : 8 * bytesOf(argument.type)));
    } else if (op == HostExpr::Op::GridSize) {
      stack.push_back(static_cast<int64_t>(call.grid[operand]));
    } else if (op == HostExpr::Op::Wrap) {
      stack.back() = SignExtend64(stack.back(), operand);
    } else {
      int64_t right = stack.pop_back_val();
      stack.back() = apply(op, stack.back(), right);
    }
  }
  return stack.back();
}

uint64_t reciprocalOf(int64_t divisor) {
  if (divisor == 0)
    return uint64_t{32} << 32;
  uint64_t d = std::clamp<uint64_t>(AbsoluteValue(divisor), 1, uint64_t{1} << 31);
  uint64_t shift = Log2_64_Ceil(d);
  return shift << 32 | (((((uint64_t{1} << shift) - d) << 32) / d) + 1);
}

bool CompiledKernel::accepts(const Call &call) const {
  const KernelInfo &info = artifact.info;
  if (info.gridMode == GridMode::Persistent) {
    // A block steps past the last program before it stops, and must not overflow there.
    if (call.programs() > uint64_t{INT32_MAX} - loaded->resources().residentBlocks)
      return false;
  } else if (physicalGrid(call)[0] % info.clusterSize != 0) {
    return false;
  }
  return all_of(info.requirements,
                [&](const HostExpr &expr) { return evaluate(expr, call) >= 0; }) &&
         all_of(info.derived, [&](const DerivedParam &param) {
           return param.kind != DerivedParam::Kind::TensorMap || shapeOf(param.map, call);
         });
}

std::array<unsigned, 3> CompiledKernel::physicalGrid(const Call &call) const {
  const KernelInfo &info = artifact.info;
  if (info.gridMode == GridMode::Direct)
    return {static_cast<unsigned>(call.grid[0]), static_cast<unsigned>(call.grid[1]),
            static_cast<unsigned>(call.grid[2])};
  uint64_t blocks = divideCeil(call.programs(), info.programsPerBlock);
  if (info.gridMode == GridMode::Persistent)
    blocks =
        std::min<uint64_t>(alignTo(blocks, info.clusterSize), loaded->resources().residentBlocks);
  return {static_cast<unsigned>(blocks), 1, 1};
}

Error CompiledKernel::launch(const Call &call, const SimulatorOptions &simulation) const {
  if (call.programs() == 0)
    return Error::success();
  const KernelInfo &info = artifact.info;
  if (call.programs() > INT32_MAX && info.gridMode != GridMode::Direct)
    return make_error<UsageError>("the grid of " + info.sourceName + " has " +
                                  Twine(call.programs()) +
                                  " programs; with a second or third extent above 65535, the most "
                                  "is 2147483647");
  if (unsigned resident = loaded->resources().residentBlocks;
      call.options.cooperative && call.gpu != Call::simulator && call.programs() > resident)
    return make_error<UsageError>("the cooperative grid of " + info.sourceName + " has " +
                                  Twine(call.programs()) + " programs, but only " +
                                  Twine(resident) + " can run at once");
  for (auto [argument, known] : zip(call.arguments, info.arguments))
    if (argument.isReadOnly && known.isTarget)
      return make_error<UsageError>(info.sourceName + " writes to '" + known.name +
                                    "', which is a read-only array");
  Launch launch{.blocks = physicalGrid(call),
                .stream = call.stream,
                .cooperative = call.options.cooperative,
                .dependent = call.options.dependent && awaitsEarlierLaunch};
  // A sample is made of whole blocks, so each should run only one program.
  if (simulation.sample && info.gridMode == GridMode::Persistent)
    launch.blocks[0] = alignTo(call.programs(), info.clusterSize);

  SmallVector<void *, 32> parameters;
  for (const CallArgument &argument : call.arguments)
    parameters.push_back(const_cast<uint64_t *>(&argument.bits));

  // Room is made at once, so that pointers into these stay valid. The driver copies each value, so
  // a map need not be aligned here.
  SmallVector<uint64_t, 8> words, scratch;
  SmallVector<decltype(TensorMap::bytes), 4> maps;
  words.reserve(info.derived.size());
  maps.reserve(count_if(info.derived, [](const DerivedParam &param) {
    return param.kind == DerivedParam::Kind::TensorMap;
  }));
  auto derive = [&](const DerivedParam &param) -> Error {
    if (param.kind == DerivedParam::Kind::TensorMap) {
      std::optional<TensorMapShape> shape = shapeOf(param.map, call);
      if (!shape)
        return make_error<UsageError>("the copy engine cannot reach an array of " +
                                      info.sourceName);
      TensorMap map;
      if (Error error = encodeCached(device, *shape, map))
        return error;
      parameters.push_back(maps.emplace_back(map.bytes).data());
      return Error::success();
    }
    int64_t value = evaluate(param.value, call);
    uint64_t &word = words.emplace_back(value);
    parameters.push_back(&word);
    if (param.kind == DerivedParam::Kind::Reciprocal)
      word = reciprocalOf(value);
    if (param.kind == DerivedParam::Kind::Scratch) {
      uint64_t bytes = std::max<int64_t>(value, 1);
      for (uint64_t extent : launch.blocks)
        bytes = SaturatingMultiply(bytes, extent);
      if (Error error = device.allocateScratch(bytes, call.stream).moveInto(word))
        return error;
      scratch.push_back(word);
    }
    return Error::success();
  };
  auto deriveAndRun = [&]() -> Error {
    for (const DerivedParam &param : info.derived)
      if (Error error = derive(param))
        return error;
    launch.parameters = parameters.data();
    return call.gpu == Call::simulator ? simulate(call, launch, simulation)
                                       : loaded->launch(launch);
  };

  Error outcome = deriveAndRun();
  for (uint64_t address : scratch)
    outcome = joinErrors(std::move(outcome), device.releaseScratch(address, call.stream));
  return outcome;
}

Error CompiledKernel::simulate(const Call &call, Launch launch, SimulatorOptions simulation) const {
  std::vector<ArrayExtent> arrays = simulation.arrays;
  for (auto [i, argument, known] : enumerate(call.arguments, artifact.info.arguments)) {
    auto view = find_if(simulation.views, [&](const auto &each) { return each.first == i; });
    if (argument.hasExtent())
      arrays.push_back({known.name, argument.begin, argument.end, static_cast<int>(i),
                        bytesOf(argument.type), exponentBitsOf(argument.type),
                        view == simulation.views.end() ? nullptr : view->second.get()});
    else if (argument.isPointer) // A bare address reaches the registered array that it is in.
      for (const ArrayExtent &array : simulation.arrays)
        if (array.begin <= argument.bits && argument.bits < array.end)
          arrays.push_back({known.name, array.begin, array.end, static_cast<int>(i),
                            array.elementBytes, array.exponentBits, array.view});
  }
  simulation.arrays = arrays;
  simulation.logicalGrid = call.grid;
  launch.simulator = &simulation;
  std::optional<Error> outcome;
  std::optional<std::string> crash = runGuarded([&] { outcome = loaded->launch(launch); });
  if (outcome)
    return std::move(*outcome);
  return createStringError("the simulator stopped in " + artifact.info.sourceName + ": " +
                           crash.value_or("") +
                           "\nnote: an array may lie in memory that is unmapped or protected; if "
                           "none does, please report this");
}

} // namespace despina
