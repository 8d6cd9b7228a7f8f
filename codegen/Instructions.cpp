// Addresses, elements packed into words, and inline PTX.

#include "codegen/Emitter.h"
#include "ir/SharedLayout.h"

#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace despina;
namespace pattern = llvm::PatternMatch;

//===-- Addresses -----------------------------------------------------------------------------===//

llvm::Value *Emitter::sharedBase() {
  constexpr StringLiteral kName = "__shared";
  if (llvm::GlobalVariable *known = llvmModule.getNamedGlobal(kName))
    return known;
  auto *array = new llvm::GlobalVariable(llvmModule, llvm::ArrayType::get(getInt8Ty(), 0), false,
                                         llvm::GlobalValue::ExternalLinkage, nullptr, kName,
                                         nullptr, llvm::GlobalValue::NotThreadLocal, kSharedSpace);
  array->setAlignment(llvm::Align(kSharedAlignment));
  return array;
}

llvm::Value *Emitter::sharedAddress(Operation *op) {
  auto start = attr::kSharedOffset.of(op);
  if (!start)
    error(op) << "no shared memory was allocated for '" << op->getName() << "'";
  return offset(sharedBase(), start.value_or(0));
}

/// Takes off the outermost constant step.
static std::pair<llvm::Value *, int64_t> peelAddress(llvm::Value *pointer) {
  llvm::Value *base = nullptr;
  const APInt *bytes = nullptr;
  if (pattern::match(pointer, pattern::m_PtrAdd(pattern::m_Value(base), pattern::m_APInt(bytes))))
    return {base, bytes->getSExtValue()};
  return {pointer, 0};
}

std::pair<llvm::Value *, int64_t> Emitter::splitAddress(llvm::Value *pointer) {
  auto split = peelAddress(pointer);
  return llvm::isInt<32>(split.second) ? split : std::pair(pointer, int64_t(0));
}

llvm::Value *Emitter::offset(llvm::Value *pointer, int64_t bytes) {
  if (!bytes)
    return pointer;
  auto [base, before] = peelAddress(pointer);
  uint64_t total = uint64_t(before) + bytes;
  bool isShared = base->getType()->getPointerAddressSpace() == kSharedSpace;
  return total ? CreatePtrAdd(base, isShared ? getInt32(total) : getInt64(total)) : base;
}

llvm::Value *Emitter::offset(llvm::Value *pointer, llvm::Value *bytes) {
  if (auto *known = dyn_cast<llvm::ConstantInt>(bytes))
    return offset(pointer, known->getSExtValue());
  auto [base, constant] = peelAddress(pointer);
  return offset(CreatePtrAdd(base, bytes), constant);
}

Elements Emitter::loadShared(llvm::Value *address, llvm::Type *type, unsigned count) {
  unsigned bytes = count * bytesOf(type);
  Elements words;
  // From a vector of words, LLVM would load the first 64-bit element a second time.
  if (bytesOf(type) == 8 && count == 2) {
    llvm::Value *pair =
        CreateAlignedLoad(llvm::FixedVectorType::get(getInt64Ty(), 2), address, llvm::Align(bytes));
    return {reinterpret(CreateExtractElement(pair, uint64_t(0)), type),
            reinterpret(CreateExtractElement(pair, 1), type)};
  }
  if (bytes <= 4) {
    llvm::Value *loaded = CreateAlignedLoad(getIntNTy(8 * bytes), address, llvm::Align(bytes));
    words.push_back(CreateZExt(loaded, getInt32Ty()));
  } else {
    llvm::Value *loaded = CreateAlignedLoad(llvm::FixedVectorType::get(getInt32Ty(), bytes / 4),
                                            address, llvm::Align(bytes));
    for (unsigned word = 0; word < bytes / 4; ++word)
      words.push_back(CreateExtractElement(loaded, word));
  }
  return unpack(words, type, count);
}

void Emitter::storeShared(llvm::Value *address, ArrayRef<llvm::Value *> elements,
                          llvm::Value *predicate) {
  unsigned bytes = elements.size() * bytesOf(elements[0]->getType());
  auto [base, constant] = splitAddress(address);
  Elements operands = {base};
  llvm::append_range(operands, pack(elements));
  std::string text = bytes <= 4
                         ? llvm::formatv("st.shared.b{0} [$0+{1}], $1;", 8 * bytes, constant).str()
                         : llvm::formatv("st.shared.v{0}.b32 [$0+{1}], {2};", bytes / 4, constant,
                                         operandList(1, bytes / 4));
  ptxIf(predicate, text, operands);
}

//===-- Words ---------------------------------------------------------------------------------===//

unsigned Emitter::bytesOf(llvm::Type *type) const {
  return llvmModule.getDataLayout().getTypeStoreSize(type);
}

/// The vector whose elements these are, in order, if there is one.
static llvm::Value *commonSource(ArrayRef<llvm::Value *> elements) {
  llvm::Value *source = nullptr;
  for (auto [position, element] : llvm::enumerate(elements)) {
    llvm::Value *vector = nullptr;
    if (!pattern::match(element, pattern::m_ExtractElt(pattern::m_Value(vector),
                                                       pattern::m_SpecificInt(position))) ||
        (source && source != vector))
      return nullptr;
    source = vector;
  }
  return source;
}

llvm::Value *Emitter::reinterpret(llvm::Value *value, llvm::Type *type) {
  if (auto *cast = dyn_cast<llvm::BitCastInst>(value))
    value = cast->getOperand(0);
  return CreateBitOrPointerCast(value, type);
}

llvm::Value *Emitter::vectorOf(ArrayRef<llvm::Value *> elements, unsigned size) {
  auto *type = llvm::FixedVectorType::get(elements[0]->getType(), size);
  if (llvm::Value *source = commonSource(elements);
      source && source->getType() == type && elements.size() == size)
    return source;
  llvm::Value *vector = llvm::Constant::getNullValue(type);
  for (auto [position, element] : llvm::enumerate(elements))
    vector = CreateInsertElement(vector, element, position);
  return vector;
}

/// The folder leaves a cast between a vector and an integer as an expression.
static llvm::Value *foldWord(Emitter &e, ArrayRef<llvm::Value *> elements, unsigned bits) {
  uint32_t word = 0;
  for (auto [position, element] : llvm::enumerate(elements)) {
    if (!isa<llvm::ConstantInt, llvm::ConstantFP>(element))
      return nullptr;
    auto *integer = cast<llvm::ConstantInt>(e.CreateBitCast(element, e.getIntNTy(bits)));
    word |= integer->getZExtValue() << position * bits;
  }
  return e.getInt32(word);
}

Elements Emitter::pack(ArrayRef<llvm::Value *> elements) {
  Elements words;
  if (elements.empty())
    return words;
  llvm::Type *type = elements[0]->getType();
  unsigned bytes = bytesOf(type);
  if (bytes >= 4) {
    for (llvm::Value *element : elements) {
      llvm::Value *bits = reinterpret(element, getIntNTy(8 * bytes));
      words.push_back(CreateTrunc(bits, getInt32Ty()));
      if (bytes == 8)
        words.push_back(CreateTrunc(CreateLShr(bits, 32), getInt32Ty()));
    }
    return words;
  }
  for (size_t first = 0; first < elements.size(); first += 4 / bytes) {
    Elements part(elements.drop_front(first).take_front(4 / bytes));
    if (type->isIntegerTy(1))
      for (llvm::Value *&element : part)
        element = CreateZExt(element, getInt8Ty());
    if (llvm::Value *known = foldWord(*this, part, 8 * bytes))
      words.push_back(known);
    else if (part.size() == 1)
      words.push_back(CreateZExt(reinterpret(part[0], getIntNTy(8 * bytes)), getInt32Ty()));
    else
      words.push_back(reinterpret(vectorOf(part, 4 / bytes), getInt32Ty()));
  }
  return words;
}

Elements Emitter::unpack(ArrayRef<llvm::Value *> words, llvm::Type *type, unsigned count) {
  unsigned bytes = bytesOf(type);
  llvm::Type *stored = type->isIntegerTy(1) ? getInt8Ty() : type;
  Elements elements;
  llvm::Value *vector = nullptr;
  for (unsigned n = 0; n < count; ++n) {
    llvm::Value *word = words[n * bytes / 4], *element = nullptr;
    if (bytes == 8) {
      llvm::Value *high = CreateShl(CreateZExt(words[2 * n + 1], getInt64Ty()), 32);
      element = reinterpret(CreateOr(high, CreateZExt(word, getInt64Ty()), "", true), type);
    } else if (bytes == 4 || count == 1 || isa<llvm::ConstantInt>(word)) {
      if (unsigned shift = 8 * (n * bytes % 4))
        word = CreateLShr(word, shift);
      element = reinterpret(CreateTrunc(word, getIntNTy(8 * bytes)), stored);
    } else {
      if (n * bytes % 4 == 0)
        vector = reinterpret(word, llvm::FixedVectorType::get(stored, 4 / bytes));
      element = CreateExtractElement(vector, n % (4 / bytes));
    }
    elements.push_back(stored == type ? element : CreateIsNotNull(element));
  }
  return elements;
}

//===-- Inline PTX ----------------------------------------------------------------------------===//

static char constraintFor(Emitter &e, llvm::Type *type) {
  if (type->isIntegerTy(1))
    return 'b';
  if (type->isFloatTy() || type->isDoubleTy())
    return type->isFloatTy() ? 'f' : 'd';
  unsigned bytes = e.bytesOf(type);
  return bytes == 8 ? 'l' : bytes == 4 ? 'r' : 'h';
}

Elements Emitter::ptx(const Twine &text, ArrayRef<llvm::Type *> results,
                      ArrayRef<llvm::Value *> operands, Effects effects,
                      ArrayRef<llvm::Value *> initial) {
  std::string constraints;
  for (llvm::Type *result : results)
    constraints += {'=', constraintFor(*this, result), ','};
  for (llvm::Value *operand : operands)
    constraints += {constraintFor(*this, operand->getType()), ','};
  for (size_t result = 0; result < initial.size(); ++result)
    constraints += llvm::utostr(result) + ",";
  if (effects == Effects::Ordered)
    constraints += "~{memory}";

  Elements all(operands);
  llvm::append_range(all, initial);
  return callAssembly(text.str(), StringRef(constraints).rtrim(','), results, all, effects);
}

Elements Emitter::callAssembly(StringRef text, StringRef constraints,
                               ArrayRef<llvm::Type *> results, ArrayRef<llvm::Value *> operands,
                               Effects effects) {
  auto *assembly = llvm::InlineAsm::get(signatureOf(results, operands), text, constraints,
                                        /*hasSideEffects=*/effects == Effects::Ordered);
  llvm::CallInst *call = CreateCall(assembly, operands);
  call->setDoesNotThrow();
  if (effects != Effects::None)
    call->setConvergent();
  if (effects != Effects::Ordered) {
    call->setDoesNotAccessMemory();
    call->addFnAttr(llvm::Attribute::WillReturn);
  }
  if (results.size() == 1)
    return {call};
  Elements values;
  for (unsigned result = 0; result < results.size(); ++result)
    values.push_back(CreateExtractValue(call, result));
  return values;
}

llvm::FunctionType *Emitter::signatureOf(ArrayRef<llvm::Type *> results,
                                         ArrayRef<llvm::Value *> operands) {
  llvm::Type *result = results.empty()       ? getVoidTy()
                       : results.size() == 1 ? results[0]
                                             : llvm::StructType::get(getContext(), results);
  auto types = llvm::map_to_vector(operands, [](llvm::Value *v) { return v->getType(); });
  return llvm::FunctionType::get(result, types, false);
}

void Emitter::ptxIf(llvm::Value *predicate, const Twine &text, ArrayRef<llvm::Value *> operands) {
  ptxIf(predicate, text, {}, operands, {});
}

Elements Emitter::ptxIf(llvm::Value *predicate, const Twine &text, ArrayRef<llvm::Type *> results,
                        ArrayRef<llvm::Value *> operands, ArrayRef<llvm::Value *> otherwise) {
  auto *known = dyn_cast_or_null<llvm::ConstantInt>(predicate);
  if (known && known->isZero())
    return Elements(otherwise);
  if (known || !predicate)
    return ptx(text, results, operands, Effects::Ordered);
  Elements all(operands);
  all.push_back(predicate);
  return ptx("@$" + Twine(results.size() + operands.size()) + " " + text, results, all,
             Effects::Ordered, otherwise);
}

std::string Emitter::operandList(unsigned first, unsigned count) {
  std::string list = "{";
  for (unsigned n = 0; n < count; ++n)
    list += (n ? ", $" : "$") + llvm::utostr(first + n);
  return list + "}";
}
