#include "runtime/sim/NonFinite.h"

#include "runtime/sim/Messages.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"

#include <cstring>

namespace despina::sim {

using llvm::StringRef;

NonFiniteTracer::Severity NonFiniteTracer::Format::of(uint64_t value) const {
  Severity worst = Finite;
  for (unsigned i = 0; exponentBits && i < count; ++i) {
    uint64_t magnitude = value >> i * bits & llvm::maskTrailingOnes<uint64_t>(bits - 1);
    uint64_t infinity = llvm::maskTrailingOnes<uint64_t>(exponentBits) << (bits - 1 - exponentBits);
    worst = std::max(worst, magnitude > infinity ? NaN : magnitude == infinity ? Infinite : Finite);
  }
  return worst;
}

NonFiniteTracer::Form NonFiniteTracer::formOf(StringRef opcode) {
  auto [name, modifiers] = opcode.split('.');
  if (llvm::is_contained({"ld", "ldmatrix", "atom", "shfl"}, name))
    return {Form::Loads};
  if (name == "selp")
    return {Form::Selects};
  if (llvm::is_contained({"mov", "mma", "wgmma"}, name))
    return {Form::Passes};
  llvm::SmallVector<Format, 2> types;
  for (StringRef word : llvm::split(modifiers, '.'))
    if (auto type = llvm::StringSwitch<std::optional<Format>>(word)
                        .Case("f16", Format{16, 5})
                        .Case("f16x2", Format{16, 5, 2})
                        .Case("bf16", Format{16, 8})
                        .Case("bf16x2", Format{16, 8, 2})
                        .Cases({"f32", "tf32"}, Format{32, 8})
                        .Case("f64", Format{64, 11})
                        .Cases({"s8", "s16", "s32", "s64", "u8", "u16", "u32", "u64"}, Format())
                        .Cases({"e4m3x2", "e5m2x2"}, Format())
                        .Default(std::nullopt))
      types.push_back(*type);
  if (llvm::none_of(types, [](Format type) { return type.exponentBits; }))
    return {Form::Passes};
  return {Form::Computes, types.front(), types.back()};
}

NonFiniteTracer::NonFiniteTracer(const Program &program) {
  for (const InstructionInfo &info : program.info) {
    forms.push_back(formOf(info.opcode));
    forms.back().sends = llvm::is_contained({"st", "stmatrix", "shfl", "redux", "mma", "wgmma"},
                                            StringRef(info.opcode).split('.').first);
  }
  for (const Constant &constant : program.constants)
    constants.insert(constant.place.slot);
  findSpecialCases(program);
}

/// A function such as `log` tests for its special cases and selects a constant. Unlike a user's
/// `where`, the test and the choice then have one place in the source. The choice gets their
/// format.
void NonFiniteTracer::findSpecialCases(const Program &program) {
  llvm::DenseMap<uint32_t, size_t> writers;
  for (auto [index, info] : llvm::enumerate(program.info)) {
    auto test =
        forms[index].kind == Form::Selects ? writers.find(info.reads[2].slot) : writers.end();
    if (test != writers.end()) {
      SourceLocation a = program.info[test->second].location, b = info.location;
      Format compared = forms[test->second].operand;
      if (std::tie(a.file, a.line, a.column) == std::tie(b.file, b.line, b.column) &&
          compared.bits == info.writes[0].bits)
        forms[index].result = compared;
    }
    for (Register write : info.writes)
      writers[write.slot] = index;
  }
}

NonFiniteTracer::ProgramKey NonFiniteTracer::programOf(const Warp &warp) {
  return {warp.cluster.id, warp.block.rank, warp.announcedProgram};
}

const NonFiniteTracer::Origin *NonFiniteTracer::inherited(const Warp &warp, unsigned lane) const {
  llvm::ArrayRef<Register> reads = warp.info().reads;
  if (forms[warp.current].kind == Form::Loads)
    return nullptr;
  if (forms[warp.current].kind == Form::Selects)
    reads = reads.slice(warp.predicate(reads[2]) & laneBit(lane) ? 0 : 1, 1);
  for (Register read : reads)
    if (auto trail = trails.find({&warp, read.slot}); trail != trails.end() && trail->second[lane])
      return trail->second[lane];
  return nullptr;
}

const NonFiniteTracer::Origin *NonFiniteTracer::originHere(const Warp &warp, unsigned lane,
                                                           Severity severity) {
  std::deque<Origin> &known = origins[programOf(warp)];
  auto found = llvm::find_if(known, [&](const Origin &origin) {
    SourceLocation a = warp.grid.program.info[origin.instruction].location,
                   b = warp.info().location;
    return origin.severity == severity && a.file == b.file && a.line == b.line;
  });
  if (found != known.end())
    return &*found;
  StringRef what = severity == NaN ? "this makes a NaN" : "this makes an infinity";
  return &known.emplace_back(severity, warp.current, describeFault(warp, lane, what, ""));
}

void NonFiniteTracer::execute(Warp &warp, LaneMask lanes) {
  const InstructionInfo &info = warp.info();
  const Form &form = forms[warp.current];
  // A result may take an operand's register.
  Trail sources = {};
  std::array<Severity, warpSize> given = {};
  for (Register read : form.sends ? llvm::ArrayRef(info.reads) : llvm::ArrayRef<Register>())
    if (auto trail = trails.find({&warp, read.slot}); trail != trails.end())
      for (unsigned lane : Lanes(lanes))
        if (const Origin *origin = trail->second[lane])
          origin->wasSent = true;
  for (unsigned lane : Lanes(info.writes.empty() ? 0 : lanes)) {
    sources[lane] = inherited(warp, lane);
    for (Register read : info.reads)
      if (form.kind == Form::Computes && read.bits > 1)
        given[lane] = std::max(given[lane], form.operand.of(warp.get(read, lane)));
  }
  warp.grid.program.code[warp.current].action(warp, lanes);

  for (Register write : info.writes) {
    for (unsigned lane : Lanes(write.bits > 1 ? lanes : 0)) {
      const Origin *origin = sources[lane];
      if (form.kind == Form::Computes) {
        Severity made = form.result.of(warp.get(write, lane));
        if (made == Finite)
          origin = nullptr;
        else if (!origin && made > given[lane])
          origin = originHere(warp, lane, made);
      } else if (form.kind == Form::Selects && form.result.exponentBits) {
        Register chosen = info.reads[warp.predicate(info.reads[2]) & laneBit(lane) ? 0 : 1];
        Severity made = form.result.of(warp.get(write, lane));
        if (made != Finite && constants.contains(chosen.slot) && made > loaded[programOf(warp)])
          origin = originHere(warp, lane, made);
      }
      if (origin || trails.contains({&warp, write.slot}))
        trails[{&warp, write.slot}][lane] = origin;
    }
  }
}

std::pair<uint64_t, NonFiniteTracer::Severity> NonFiniteTracer::findIn(const Place &place,
                                                                       uint64_t bytes) {
  const Region &region = *place.region;
  Format format{8 * region.elementBytes, region.exponentBits};
  for (uint64_t at = 0; at + region.elementBytes <= bytes; at += region.elementBytes) {
    uint64_t value = 0;
    std::memcpy(&value, place.data + at, region.elementBytes);
    if (Severity severity = format.of(value); severity != Finite)
      return {place.address + at, severity};
  }
  return {0, Finite};
}

void NonFiniteTracer::noteLoad(const Warp &warp, const Place &place, uint64_t bytes) {
  Severity severity = findIn(place, bytes).second;
  if (severity != Finite)
    loaded[programOf(warp)] = std::max(loaded[programOf(warp)], severity);
  anyLoadedNaN |= severity == NaN;
}

void NonFiniteTracer::checkStore(Warp &warp, unsigned lane, const Place &place, uint64_t bytes) {
  auto [address, stored] = findIn(place, bytes);
  if (stored == Finite || warp.grid.fault)
    return;
  const Origin *origin = inherited(warp, lane);
  std::string others;
  if (!origin && loaded[programOf(warp)] < stored) {
    for (const Origin &each : origins[programOf(warp)]) {
      if (!each.wasSent || each.severity > stored)
        continue;
      if (origin)
        others += "\nnote: it may instead come from " +
                  describeInstruction(warp.grid.program, each.instruction);
      else
        origin = &each;
    }
  }
  if (!origin && stored == NaN && !anyLoadedNaN)
    return warp.fault(
        KernelFault::Kind::NotFinite, lane,
        "this stores a NaN in " + describeElement(*place.region, address),
        "it comes from a `dot`, a function of libdevice, a constant or a scalar argument");
  if (!origin)
    return;
  warp.fault(KernelFault::Kind::NotFinite, lane, "");
  warp.grid.fault->text = llvm::formatv(
      "{0}\nnote: {1} then gets {2}, at {3}{4}", origin->message,
      describeElement(*place.region, address), stored == NaN ? "a NaN" : "an infinity",
      describeInstruction(warp.grid.program, warp.current), others);
}

} // namespace despina::sim
