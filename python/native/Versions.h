// The compiled code of one @jit function, by what the Python around it meant.
//
// A launch's constants give a key, in which an object counts only by its hash. Under each key stand
// a few Versions, the latest first, and the guards of each say whether it serves this launch. Old
// ones are dropped, with the objects that they keep alive. The caller holds the GIL throughout.

#pragma once

#include "jit/Kernel.h"
#include "python/native/Errors.h"

#include "llvm/ADT/DenseMap.h"

#include <map>

namespace despina {

/// As Python's `hash`, but -1 if the object has none.
Py_hash_t hashOf(py::handle object);

struct Version {
  py::list guards;
  Kernel kernel; ///< Its specializations on run-time arguments and options.
  llvm::DenseMap<const CompiledKernel *, py::object> wrappers;
  uint64_t lastUse = 0;
};

class Versions {
public:
  explicit Versions(std::string kernel) : kernel(std::move(kernel)) {}

  /// The Version whose guards hold, which may be a new one. `roots` are the constants' objects.
  std::shared_ptr<Version> select(llvm::StringRef key, llvm::ArrayRef<py::object> roots);

  /// For Python's garbage collector.
  int traverse(visitproc visit, void *arg) const;

private:
  using Row = llvm::SmallVector<std::shared_ptr<Version>, 1>;

  std::shared_ptr<Version> selectAmongAll(llvm::StringRef key, llvm::ArrayRef<py::object> roots);
  void dropLeastRecent();
  void warnOnce(const llvm::Twine &cause);

  std::string kernel;
  llvm::StringMap<Row> rows;
  /// The keys that hold objects, by the objects' hashes.
  std::map<size_t, llvm::SmallVector<std::string, 1>> keysOfObjects;
  uint64_t clock = 0;
  bool hasWarned = false;
};

} // namespace despina
