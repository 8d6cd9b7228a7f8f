#include "test/sim/Probes.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"

#include <random>

namespace despina::probes {

using llvm::formatv;
using llvm::StringRef;

constexpr unsigned threads = 128;
constexpr unsigned arrayBytes = 16384; ///< Of the shared array, and of the global one.

//===-- The file ------------------------------------------------------------------------------===//

static std::string replaceAll(StringRef text, StringRef from, StringRef to) {
  llvm::SmallVector<StringRef> parts;
  text.split(parts, from);
  return llvm::join(parts, to);
}

static std::string expandRanges(std::string text) {
  static const llvm::Regex range("(%[a-z])([0-9]+)\\.\\.([0-9]+)");
  for (llvm::SmallVector<StringRef> match; range.match(text, &match);) {
    std::vector<std::string> names;
    for (int i = std::stoi(match[2].str()); i <= std::stoi(match[3].str()); ++i)
      names.push_back(match[1].str() + std::to_string(i));
    text = range.sub(llvm::join(names, ", "), text);
  }
  return text;
}

static void expand(StringRef text, unsigned group, std::vector<std::string> &variants) {
  if (!text.contains('<'))
    return variants.push_back(expandRanges(text.str()));
  auto [before, rest] = text.split('<');
  auto [choices, after] = rest.split('>');
  for (StringRef choice : llvm::split(choices, '|'))
    expand(replaceAll((before + choice + after).str(), "$" + std::to_string(group), choice),
           group + 1, variants);
}

static TensorMapShape parseTensor(StringRef line) {
  TensorMapShape shape;
  for (StringRef field : llvm::split(line, ' ')) {
    auto [name, list] = field.split('=');
    for (auto [i, digits] : llvm::enumerate(llvm::to_vector(llvm::split(list, ',')))) {
      unsigned value = std::stoul(digits.str());
      if (name == "bytes") {
        shape.elementBytes = value;
      } else if (name == "swizzle") {
        shape.swizzleBytes = value;
      } else if (name == "strides") {
        shape.strideBytes[i] = value;
      } else if (name == "box") {
        shape.box[i] = value;
      } else {
        shape.extents[i] = value;
        shape.rank = i + 1;
      }
    }
  }
  return shape;
}

std::vector<Probe> parse(StringRef text) {
  std::vector<Probe> probes;
  Probe state;
  for (StringRef rest = text; !rest.empty();) {
    size_t end = rest.find('\n');
    while (rest.substr(end).starts_with("\n "))
      end = rest.find('\n', end + 1);
    StringRef entry = rest.take_front(end);
    rest = rest.substr(end).substr(1);
    if (entry.consume_front("values ")) {
      state.values = entry;
    } else if (entry.consume_front("tensor ")) {
      state.tensor = parseTensor(entry);
    } else if (!entry.empty() && !entry.starts_with("#")) {
      Probe &probe = probes.emplace_back(state);
      probe.offset = entry.data() - text.data();
      probe.digest = entry.split(' ').first;
      expand(entry.split(' ').second, 1, probe.variants);
    }
  }
  return probes;
}

std::string formatDigest(uint32_t crc) { return formatv("{0:x-8}", crc); }

//===-- Inputs --------------------------------------------------------------------------------===//

namespace {

class Values {
public:
  explicit Values(StringRef line) : type(line.split(' ').first), spread(line.split(' ').second) {}

  /// `bits` bits of the line's type where that fits, and otherwise an integer.
  uint64_t packed(unsigned bits) {
    auto [exponentBits, fractionBits] = llvm::StringSwitch<std::pair<unsigned, unsigned>>(type)
                                            .Case("f32", {8, 23})
                                            .Case("f16", {5, 10})
                                            .Case("bf16", {8, 7})
                                            .Case("f8", {4, 3})
                                            .Default({64, 0});
    unsigned width = 1 + exponentBits + fractionBits;
    if (width > bits)
      return integer(bits);
    uint64_t word = 0;
    for (unsigned shift = 0; shift < bits; shift += width)
      word |= real(exponentBits, fractionBits) << shift;
    return word;
  }

  uint64_t ofRegister(char kind) {
    if (kind == 'f')
      return real(8, 23);
    if (kind == 'd')
      return type == "int" ? integer(64) : real(11, 52);
    return kind == 'p' ? below(2) : packed(kind == 'h' ? 16 : 32);
  }

private:
  uint64_t below(uint64_t limit) { return random() % limit; }
  static uint64_t ones(unsigned bits) { return bits == 0 ? 0 : ~uint64_t(0) >> (64 - bits); }

  uint64_t integer(unsigned bits) {
    uint64_t value = random();
    uint64_t kind = below(6), shift = below(bits);
    if (kind <= 1)
      value = (value % 72) - 4;
    else if (kind == 2)
      value = (uint64_t(1) << (value & 4 ? bits - 1 : shift)) + (value % 3) - 1;
    else if (kind == 3)
      value = (value & ones(bits)) >> shift;
    return value & ones(bits);
  }

  uint64_t real(unsigned exponentBits, unsigned fractionBits) {
    uint64_t top = ones(exponentBits), bias = top / 2, fraction = random() & ones(fractionBits);
    uint64_t exponent = bias - 3 + below(7);
    if (spread == "tiny") {
      exponent = below(2) ? below(4) : exponent;
    } else if (spread == "wide") {
      exponent = bias - std::min<uint64_t>(bias, 15) + below(std::min<uint64_t>(top - 1, 24));
      if (below(4) == 0)
        exponent = fraction = 0;
    } else if (spread == "edges" || (spread == "rare" && below(32) == 0)) {
      // Short fractions make ties, exact results, zeros and infinities.
      if (below(2))
        fraction &= ~ones(below(fractionBits + 1));
      if (uint64_t kind = below(8); kind == 0)
        fraction = below(4) ? 0 : ones(fractionBits);
      std::array exponents = {exponent,
                              exponent,
                              exponent,
                              below(2),
                              top - below(2),
                              below(top),
                              (bias - 28 + below(48)) & top,
                              (bias + below(66)) & top};
      exponent = exponents[below(exponents.size())];
    }
    return (below(2) << exponentBits | exponent) << fractionBits | fraction;
  }

  StringRef type, spread;
  std::mt19937_64 random{1};
};

} // namespace

//===-- The kernel ----------------------------------------------------------------------------===//

static constexpr StringRef opening = R"(.version 8.5
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 shared[];
.visible .entry probe(.param .u64 memory, .param .align 64 .b8 map[128]) {
.reg .b16 %h<8>; .reg .b32 %r<64>, %f<64>, %a<8>, %t, %s, %bar;
.reg .b64 %d<24>, %b<8>, %own, %g, %map, %desc; .reg .pred %p<4>, %first, %again;
ld.param.u64 %g, [memory];
mov.b64 %map, map; cvta.param.u64 %map, %map;
mov.u32 %t, %tid.x; setp.eq.u32 %first, %t, 0;
mov.u32 %s, shared; add.u32 %bar, %s, 16384;
bfe.u32 %a0, %s, 4, 14; cvt.u64.u32 %desc, %a0;
mov.u32 %a0, %ctaid.x; mad.lo.u32 %a0, %a0, 128, %t; mad.wide.u32 %own, %a0, 8, %g;
)";

/// Copies the shared array from or to the memory after the global array.
static std::string copySharedArray(bool in) {
  std::string text = "mad.wide.u32 %b0, %t, 16, %g; mad.lo.u32 %a0, %t, 16, %s;\n";
  for (unsigned at = 0; at < arrayBytes; at += threads * 16)
    text += formatv(in ? "ld.global.v2.b64 {2}, [%b0+{0}]; st.shared.v2.b64 [%a0+{1}], {2};\n"
                       : "ld.shared.v2.b64 {2}, [%a0+{1}]; st.global.v2.b64 [%b0+{0}], {2};\n",
                    arrayBytes + at, at, "{%b1, %b2}");
  return text;
}

Kernel::Kernel(const Probe &probe, StringRef variant) : tensor(probe.tensor) {
  Values values(probe.values);
  bool usesShared = variant.contains("%s") || variant.contains("%desc");
  bool usesArrays = usesShared || variant.contains("%g");
  blocks = usesArrays ? 1 : 8;
  hasDoubles = !probe.values.starts_with("int") && variant.contains("f64");
  for (unsigned at = 0; usesArrays && at < 2 * arrayBytes; at += 8) {
    uint64_t low = values.packed(32);
    memory.push_back(low | values.packed(32) << 32);
  }

  // Each register that the variant names is loaded before it and stored after it.
  static const llvm::Regex name("%[rfdhp][0-9]+");
  llvm::SetVector<StringRef> registers;
  llvm::SmallVector<StringRef> match;
  for (StringRef rest = variant; name.match(rest, &match);
       rest = rest.substr(match[0].end() - rest.begin()))
    registers.insert(match[0]);
  std::string loads, stores;
  for (StringRef reg : registers) {
    size_t at = memory.size() * 8;
    for (unsigned thread = 0; thread < blocks * threads; ++thread)
      memory.push_back(values.ofRegister(reg[1]));
    if (reg[1] == 'p') {
      loads += formatv("ld.global.b32 %a0, [%own+{1}]; setp.ne.b32 {0}, %a0, 0;\n", reg, at);
      stores += formatv("selp.b32 %a0, 1, 0, {0}; st.global.b32 [%own+{1}], %a0;\n", reg, at);
    } else {
      unsigned bits = reg[1] == 'd' ? 64 : (reg[1] == 'h' ? 16 : 32);
      loads += formatv("ld.global.b{2} {0}, [%own+{1}];\n", reg, at, bits);
      stores += formatv("st.global.b{2} [%own+{1}], {0};\n", reg, at, bits);
    }
  }
  if (usesShared) {
    loads += copySharedArray(true) + "@%first mbarrier.init.shared.b64 [%bar], 1;\n"
                                     "fence.proxy.async; bar.sync 0;\n";
    stores += "bar.sync 0;\n" + copySharedArray(false);
  }
  std::string body =
      replaceAll(variant, "PRODUCT", "wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned");
  if (variant.contains("PRODUCT"))
    body += "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;";
  if (variant.contains("[%bar]"))
    body += "wait: mbarrier.try_wait.parity.shared.b64 %again, [%bar], 0; @!%again bra wait;";
  if (variant.contains("bulk_group"))
    body += "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;";
  ptx = opening.str() + loads + body + "\n" + stores + "ret;\n}\n";

  info.entry = info.sourceName = "probe";
  info.threads = threads;
  info.sharedBytes = arrayBytes + 8;
  info.arguments = {{"memory", 8, true, 1, true}};
  info.derived = {{DerivedParam::Kind::TensorMap}};
}

llvm::Error Kernel::launch(Device &device, uint64_t address) const {
  TensorMap map = {};
  TensorMapShape shape = tensor;
  shape.address = address;
  if (llvm::Error error = shape.rank ? device.encodeTensorMap(shape, map) : llvm::Error::success())
    return error;
  auto kernel = device.load(ptx, info);
  if (!kernel)
    return kernel.takeError();
  ArrayExtent array{"memory", address, address + (memory.size() * 8), 0};
  SimulatorOptions options;
  options.arrays = array;
  std::array<void *, 2> parameters = {&address, &map};
  return (*kernel)->launch({{blocks, 1, 1}, parameters.data(), nullptr, &options});
}

uint32_t Kernel::digest(uint32_t crc) const {
  // The simulator does not model which NaN a double-precision instruction gives.
  std::vector<uint64_t> words = memory;
  for (uint64_t &word : words)
    if (hasDoubles && std::isnan(std::bit_cast<double>(word)))
      word = ~uint64_t(0);
  return llvm::crc32(crc, {reinterpret_cast<const uint8_t *>(words.data()), words.size() * 8});
}

} // namespace despina::probes
