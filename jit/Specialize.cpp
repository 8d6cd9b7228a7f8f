#include "jit/Specialize.h"

#include "frontend/Frontend.h"

#include "llvm/ADT/IntEqClasses.h"

#include <bit>

using namespace llvm;

namespace despina {
namespace {

constexpr unsigned vectorBytes = 16;

bool mayHoldAddress(ScalarType type) { return isInteger(type) && bytesOf(type) == 8; }

/// The divisors that are worth knowing of an integer, as a set of powers of two.
unsigned usefulDivisors(ArrayRef<CallArgument> arguments) {
  unsigned divisors = 1;
  for (const CallArgument &argument : arguments) {
    if (argument.isPointer)
      divisors |= vectorBytes / bytesOf(argument.type);
    // What such an address points to may be of any type.
    if (mayHoldAddress(argument.type))
      divisors |= vectorBytes;
  }
  return divisors;
}

unsigned divisibilityOf(const CallArgument &argument, unsigned divisors) {
  if (!argument.specializeOnValue || !argument.specializeOnAlignment)
    return 1;
  if (argument.isPointer)
    return argument.bits % vectorBytes == 0 ? vectorBytes : 1;
  if (!isInteger(argument.type))
    return 1;
  unsigned largest = 1u << std::countr_zero(argument.bits | vectorBytes);
  return std::bit_floor(divisors & (2 * largest - 1));
}

bool equalsOne(const CallArgument &argument) {
  return argument.specializeOnValue && !argument.isPointer && isInteger(argument.type) &&
         argument.bits == 1;
}

/// Half of an int32's range is left for tiles and loops that overhang the array.
bool isLarge(const CallArgument &argument) {
  return argument.hasExtent() && argument.end - argument.begin > uint64_t{bytesOf(argument.type)}
                                                                     << 30;
}

bool overlap(const CallArgument &a, const CallArgument &b) {
  return a.isPointer && b.isPointer && std::max(a.begin, b.begin) < std::min(a.end, b.end);
}

template <typename T>
void append(SmallVectorImpl<char> &key, T value) {
  const char *bytes = reinterpret_cast<const char *>(&value);
  key.append(bytes, bytes + sizeof value);
}

} // namespace

void appendSpecialization(const Call &call, SmallVectorImpl<char> &key) {
  const CallOptions &options = call.options;
  append(key, std::array<uint16_t, 6>{
                  static_cast<uint16_t>(call.arguments.size()), static_cast<uint16_t>(call.gpu),
                  options.numWarps, options.numStages, options.maxRegisters,
                  static_cast<uint16_t>(options.fuseMultiplyAdd | options.debug << 1 |
                                        options.tf32ByDefault << 2 | options.isFusionStated << 8 |
                                        options.cooperative << 9 | options.dependent << 10)});
  unsigned divisors = usefulDivisors(call.arguments);
  for (const CallArgument &argument : call.arguments) {
    key.push_back(static_cast<char>(argument.type));
    key.push_back(static_cast<char>(divisibilityOf(argument, divisors) | equalsOne(argument) << 5 |
                                    argument.isPointer << 6 | isLarge(argument) << 7));
  }
  append(key, static_cast<uint32_t>(call.constants.size()));
  key.append(call.constants);
}

AliasGroups findAliasGroups(ArrayRef<CallArgument> arguments, ArrayRef<ArgumentInfo> known) {
  AliasGroups groups;
  IntEqClasses classes;
  for (auto [i, written] : enumerate(arguments)) {
    if (!written.isPointer || (!known.empty() && !known[i].isWritten))
      continue;
    for (auto [j, other] : enumerate(arguments)) {
      if (i == j || !overlap(written, other))
        continue;
      groups.resize(arguments.size());
      groups[i] = groups[j] = 1;
      classes.grow(arguments.size());
      classes.join(i, j);
    }
  }
  for (auto [i, group] : enumerate(groups))
    if (group)
      group = classes.findLeader(i) + 1;
  return groups;
}

bool needsWideOffsets(ArrayRef<CallArgument> arguments) { return any_of(arguments, isLarge); }

void describeArguments(ArrayRef<CallArgument> arguments, const AliasGroups &groups,
                       MutableArrayRef<KernelArgument> parameters) {
  unsigned divisors = usefulDivisors(arguments);
  bool hasLarge = needsWideOffsets(arguments);
  size_t next = 0;
  auto fill = [&](auto &fill, KernelArgument &parameter) -> void {
    for (KernelArgument &element : parameter.elements)
      fill(fill, element);
    if (parameter.kind != KernelArgument::Kind::RunTime)
      return;
    const CallArgument &argument = arguments[next];
    parameter.type = std::string(argument.isPointer ? "*" : "") + nameOf(argument.type);
    parameter.divisibility = divisibilityOf(argument, divisors);
    parameter.equalsOne = equalsOne(argument);
    parameter.isSmall = hasLarge && argument.hasExtent() && !isLarge(argument);
    parameter.aliasGroup = std::nullopt;
    if (!groups.empty() && groups[next])
      parameter.aliasGroup = groups[next] - 1;
    ++next;
  };
  for (KernelArgument &parameter : parameters)
    fill(fill, parameter);
}

} // namespace despina
