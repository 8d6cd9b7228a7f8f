#include "codegen/SharedAccess.h"

#include "codegen/Emitter.h"

using namespace despina;
using llvm::SmallVector;
using llvm::Value;

Value *despina::swizzledAddress(Emitter &e, Value *address, const LinearMap &threads,
                                uint32_t bytes) {
  Value *own = e.ofThread(threads);
  if (uint32_t pattern = bytes & threads.support())
    own = e.CreateXor(own, pattern);
  return e.offset(e.offset(address, own), bytes & ~threads.support());
}

/// The type in which an element lies in memory.
static llvm::Type *storedType(Emitter &e, llvm::Type *type) {
  return type->isPointerTy() ? e.getInt64Ty() : type;
}

static Value *fromStored(Emitter &e, Value *value, llvm::Type *type) {
  return type->isPointerTy() ? e.CreateIntToPtr(value, type) : value;
}

Value *despina::readSharedElement(Emitter &e, Value *address, llvm::Type *type) {
  return fromStored(e, e.loadShared(address, storedType(e, type))[0], type);
}

namespace {

/// A tile's accesses in one form. Each is named by the lowest index that thread 0 moves with it.
class Accesses {
public:
  Accesses(Emitter &e, Value *address, const SharedLayout &shared, const Layout &layout,
           bool matrices)
      : e(e), base(address), shared(shared), layout(layout), bytes(shared.byteOffsets()),
        size(shared.sizeInBytes()), form(AccessForm::widest(layout, shared, matrices)),
        isVector(form.kind == AccessForm::Kind::Vector),
        width(isVector ? form.bytes : kVectorBytes), threads(form.addresses) {
    for (uint32_t index : layout.warps().bases())
      threads.append(index);
    threads = threads.then(bytes);
  }

  uint32_t accessOf(unsigned reg) const {
    return layout.registers()(reg) & ~form.elements.support();
  }

  SmallVector<uint32_t> within(Piece piece) const {
    uint32_t bits = piece.bits & layout.registers().support();
    SmallVector<uint32_t> accesses;
    for (unsigned reg = 0; reg < layout.numRegisters(); ++reg)
      if (uint32_t index = layout.registers()(reg);
          index == accessOf(reg) && !((index ^ piece.value) & bits) && !layout.isDead(reg))
        accesses.push_back(index);
    return accesses;
  }

  /// Whether `stmatrix` would write padding that the buffer has no room for.
  bool spills(Piece piece) const {
    return !isVector && llvm::any_of(within(piece), [&](uint32_t at) { return overruns(at); });
  }

  void write(uint32_t access, llvm::function_ref<Value *(unsigned)> element, Value *predicate) {
    Elements values;
    for (unsigned reg : registersOf(access)) {
      Value *value = layout.isDead(reg) ? nullptr : element(reg);
      if (value && value->getType()->isPointerTy())
        value = e.CreatePtrToInt(value, e.getInt64Ty());
      values.push_back(value);
    }
    llvm::Type *type = (*llvm::find_if(values, [](Value *value) { return value; }))->getType();
    llvm::replace(values, static_cast<Value *>(nullptr),
                  static_cast<Value *>(llvm::Constant::getNullValue(type)));

    Value *address = swizzledAddress(e, base, threads, start(access));
    if (isVector) {
      if (overruns(access))
        predicate = e.both(predicate, e.CreateICmpULT(offsetOf(access), e.getInt32(size)));
      e.storeShared(address, values, predicate);
      return;
    }
    auto [pointer, immediate] = e.splitAddress(address);
    Elements operands = {pointer};
    llvm::append_range(operands, e.pack(values));
    unsigned count = operands.size() - 1;
    e.ptxIf(predicate,
            llvm::formatv("stmatrix.sync.aligned.m8n8.x{0}{1}.shared.b16 [$0+{2}], {3};", count,
                          isTransposed() ? ".trans" : "", immediate,
                          Emitter::operandList(1, count)),
            operands);
  }

  void read(uint32_t access, llvm::Type *type, llvm::function_ref<void(unsigned, Value *)> take) {
    // Padding that the buffer has no room for reads its last bytes instead.
    Value *address =
        overruns(access)
            ? e.offset(base, e.CreateBinaryIntrinsic(llvm::Intrinsic::umin, offsetOf(access),
                                                     e.getInt32(size - width)))
            : swizzledAddress(e, base, threads, start(access));
    SmallVector<unsigned> registers = registersOf(access);
    llvm::Type *stored = storedType(e, type);
    Elements values = isVector ? e.loadShared(address, stored, registers.size())
                               : e.unpack(loadMatrices(address), stored, registers.size());
    for (auto [reg, value] : llvm::zip(registers, values))
      if (!layout.isDead(reg))
        take(reg, fromStored(e, value, type));
  }

private:
  bool isTransposed() const { return form.kind == AccessForm::Kind::TransposedMatrix; }
  uint32_t start(uint32_t access) const { return bytes(access) & -width; }
  bool overruns(uint32_t access) const { return largestImage(threads, start(access)) >= size; }
  Value *offsetOf(uint32_t access) { return e.CreateXor(e.ofThread(threads), start(access)); }

  /// In the order of the instruction's operands.
  SmallVector<unsigned> registersOf(uint32_t access) const {
    uint32_t flip = bytes(access) % width / shared.elementBytes();
    SmallVector<unsigned> registers;
    for (unsigned place = 0; place < 1u << form.elements.inputBits(); ++place)
      registers.push_back(layout.registerOf(access | form.elements(place ^ flip)));
    return registers;
  }

  Elements loadMatrices(Value *address) {
    using namespace llvm::Intrinsic;
    static constexpr ID kIntrinsics[][2] = {
        {nvvm_ldmatrix_sync_aligned_m8n8_x1_b16, nvvm_ldmatrix_sync_aligned_m8n8_x1_trans_b16},
        {nvvm_ldmatrix_sync_aligned_m8n8_x2_b16, nvvm_ldmatrix_sync_aligned_m8n8_x2_trans_b16},
        {nvvm_ldmatrix_sync_aligned_m8n8_x4_b16, nvvm_ldmatrix_sync_aligned_m8n8_x4_trans_b16}};
    unsigned count = form.bytes / kBankBytes;
    Value *loaded = e.CreateIntrinsic(kIntrinsics[llvm::Log2_32(count)][isTransposed()],
                                      {address->getType()}, {address});
    if (count == 1)
      return {loaded};
    Elements words;
    for (unsigned n = 0; n < count; ++n)
      words.push_back(e.CreateExtractValue(loaded, n));
    return words;
  }

  Emitter &e;
  Value *base;
  const SharedLayout &shared;
  const Layout &layout;
  LinearMap bytes;
  unsigned size;
  AccessForm form;
  bool isVector;
  unsigned width;    ///< The bytes at each address.
  LinearMap threads; ///< From a thread to its part of each address.
};

} // namespace

void despina::writeShared(Emitter &e, Value *address, const SharedLayout &shared,
                          const Layout &layout, llvm::function_ref<Value *(unsigned)> element,
                          Piece piece, Value *shift) {
  Value *predicate = e.isOwner(layout);
  if (uint32_t bits = piece.bits & layout.threads().support()) {
    Value *own = e.ofThread(layout.threads());
    own = e.CreateAnd(shift ? e.CreateXor(own, shift) : own, bits);
    predicate = e.both(predicate, e.CreateICmpEQ(own, e.getInt32(piece.value & bits)));
  }

  bool matrices = AccessForm::canStoreMatrices(layout, e.target(), piece.bits) &&
                  !Accesses(e, address, shared, layout, true).spills(piece);
  Accesses accesses(e, address, shared, layout, matrices);
  for (uint32_t access : accesses.within(piece))
    accesses.write(access, element, predicate);
}

void despina::readShared(Emitter &e, Value *address, const SharedLayout &shared,
                         const Layout &layout, llvm::Type *type,
                         llvm::function_ref<void(unsigned, Value *)> take, Piece piece,
                         uint32_t flip) {
  Accesses accesses(e, address, shared, layout, !(flip & layout.lanes().support()));
  for (uint32_t access : accesses.within(piece))
    accesses.read(access ^ flip, type, take);
}

void despina::readSharedAround(Emitter &e, Value *address, const SharedLayout &shared,
                               const Layout &layout, llvm::Type *type, unsigned reg,
                               llvm::function_ref<void(unsigned, Value *)> take) {
  Accesses accesses(e, address, shared, layout, true);
  accesses.read(accesses.accessOf(reg), type, take);
}
