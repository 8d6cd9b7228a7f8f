// Moves a tile between its registers and shared memory, with the widest instructions that the two
// layouts allow. Addresses are pointers in the shared address space, aligned to 16 bytes.

#pragma once

#include "ir/SharedLayout.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/IR/Value.h"

namespace despina {

class Emitter;

/// Writes the elements of one piece, by default the whole tile. `element` is asked for each live
/// register of the piece. Of the threads that hold copies, one writes. `shared` ignores the bits of
/// the piece, and nothing is written beyond its size. No barrier or fence follows.
/// At run time `shift` is XORed into the piece's value, where threads number it.
void writeShared(Emitter &emitter, llvm::Value *address, const SharedLayout &shared,
                 const Layout &layout, llvm::function_ref<llvm::Value *(unsigned reg)> element,
                 Piece piece = {}, llvm::Value *shift = nullptr);

/// Reads the live registers of one piece, which the registers must number, and hands each to
/// `take` as a value of `type`. Each index is XORed with `flip`, which only threads may number.
void readShared(Emitter &emitter, llvm::Value *address, const SharedLayout &shared,
                const Layout &layout, llvm::Type *type,
                llvm::function_ref<void(unsigned reg, llvm::Value *value)> take, Piece piece = {},
                uint32_t flip = 0);

/// The same for just the registers that one instruction reads along with `reg`.
void readSharedAround(Emitter &emitter, llvm::Value *address, const SharedLayout &shared,
                      const Layout &layout, llvm::Type *type, unsigned reg,
                      llvm::function_ref<void(unsigned reg, llvm::Value *value)> take);

/// One element, at any offset in bytes. A pointer takes eight bytes, whatever it points into.
llvm::Value *readSharedElement(Emitter &emitter, llvm::Value *address, llvm::Type *type);

/// `address + (ofThread(threads) ^ bytes)`, for a map from threads to bytes. The bits of `bytes`
/// that no thread sets become an immediate offset, so that few addresses take registers.
llvm::Value *swizzledAddress(Emitter &emitter, llvm::Value *address, const LinearMap &threads,
                             uint32_t bytes);

} // namespace despina
