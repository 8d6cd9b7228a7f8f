#include "ir/Options.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace despina;

static constexpr Choice<Crowding, 4> kCrowding{"tile.crowding",
                                               {"alone", "sparse", "ordinary", "crowded"}};

Crowding despina::crowdingOf(uint64_t programs, unsigned numWarps, unsigned multiprocessors) {
  constexpr uint64_t kCrowd = 64;
  uint64_t each = llvm::divideCeil(programs, multiprocessors);
  if (each <= 1)
    return Crowding::Alone;
  if (each <= kSparseWarps / numWarps)
    return Crowding::Sparse;
  return each >= kCrowd ? Crowding::Crowded : Crowding::Ordinary;
}

std::optional<Crowding> despina::parseCrowding(StringRef name) { return kCrowding.parse(name); }

static Operation *moduleAround(Operation *op) {
  return isa<ModuleOp>(op) ? op : op->getParentOfType<ModuleOp>();
}

bool despina::isAtMost(Crowding limit, Operation *op) {
  Operation *module = moduleAround(op);
  attr::kCrowdingQuestions.set(module,
                               attr::kCrowdingQuestions.of(module).value_or(0) | 1 << int(limit));
  return KernelOptions::of(module).crowding <= limit;
}

bool despina::answerAlike(Crowding a, Crowding b, unsigned questions) {
  // The limits that lie between them are those from the lesser up to, but not with, the greater.
  return !(questions & (((1u << int(a)) - 1) ^ ((1u << int(b)) - 1)));
}

bool KernelOptions::isEnabled(StringRef pass) const { return !llvm::is_contained(disabled, pass); }

static constexpr std::pair<StringLiteral, unsigned KernelOptions::*> kNumbers[] = {
    {"tile.num_warps", &KernelOptions::numWarps},
    {"tile.num_stages", &KernelOptions::numStages},
    {"tile.max_registers", &KernelOptions::maxRegisters},
};

static constexpr std::pair<StringLiteral, bool KernelOptions::*> kFlags[] = {
    {"tile.tf32_by_default", &KernelOptions::tf32ByDefault},
    {"tile.fuse_multiply_add", &KernelOptions::fuseMultiplyAdd},
    {"tile.debug", &KernelOptions::debug},
    {"tile.wide_offsets", &KernelOptions::wideOffsets},
    {"tile.flat_grid", &KernelOptions::flatGrid},
    {"tile.speculate", &KernelOptions::speculate},
};

KernelOptions KernelOptions::of(Operation *op) {
  Operation *module = moduleAround(op);
  KernelOptions options;
  if (auto name = module->getAttrOfType<StringAttr>("tile.target"))
    options.target = Target::parse(name).value_or(options.target);
  options.crowding = kCrowding.of(module).value_or(options.crowding);
  for (auto [name, field] : kNumbers)
    if (auto number = module->getAttrOfType<IntegerAttr>(name))
      options.*field = number.getInt();
  for (auto [name, field] : kFlags)
    if (auto flag = module->getAttrOfType<BoolAttr>(name))
      options.*field = flag.getValue();
  if (auto passes = module->getAttrOfType<ArrayAttr>("tile.disabled"))
    for (StringRef pass : passes.getAsValueRange<StringAttr>())
      options.disabled.push_back(pass.str());
  return options;
}

void KernelOptions::attachTo(ModuleOp module) const {
  Builder builder(module);
  const KernelOptions defaults;
  auto state = [&](StringRef name, bool differs, Attribute value) {
    differs ? module->setAttr(name, value) : (void)module->removeAttr(name);
  };
  state("tile.target", true, builder.getStringAttr(target.name()));
  state(kCrowding.name, crowding != defaults.crowding,
        builder.getStringAttr(kCrowding.spellings[int(crowding)]));
  for (auto [name, field] : kNumbers)
    state(name, this->*field != defaults.*field, builder.getI64IntegerAttr(this->*field));
  for (auto [name, field] : kFlags)
    state(name, this->*field != defaults.*field, builder.getBoolAttr(this->*field));
  state("tile.disabled", !disabled.empty(),
        builder.getStrArrayAttr(SmallVector<StringRef>(disabled.begin(), disabled.end())));
}

std::optional<bool> KernelOptions::accepts(NamedAttribute option) {
  StringRef name = option.getName();
  Attribute value = option.getValue();
  auto text = dyn_cast<StringAttr>(value);
  if (name == "tile.target")
    return text && Target::parse(text);
  if (name == kCrowding.name)
    return text && kCrowding.parse(text);
  if (name == "tile.disabled")
    return isa<ArrayAttr>(value) && llvm::all_of(cast<ArrayAttr>(value), llvm::IsaPred<StringAttr>);
  if (llvm::is_contained(llvm::make_first_range(kNumbers), name))
    return isa<IntegerAttr>(value);
  if (llvm::is_contained(llvm::make_first_range(kFlags), name))
    return isa<BoolAttr>(value);
  return std::nullopt;
}
