// Turns the Python values of one launch into a Call: flattens tuples and descriptors, gives each
// scalar its type, writes the constants into the key, and finds the device and the stream.

#pragma once

#include "python/native/Arrays.h"
#include "python/native/PythonHost.h"

namespace despina {

struct KernelArgument;

struct Parameter {
  py::str name;
  bool isConstexpr = false;
  bool specializeOnValue = true;
  bool specializeOnAlignment = true;
  std::optional<ScalarType> annotation;
  bool annotatedAsPointer = false;
};

class Binding {
public:
  /// `host` is needed only by a binding that will be compiled.
  explicit Binding(llvm::StringRef kernel, const PythonHost *host = nullptr)
      : kernel(kernel), host(host) {}

  /// With a host, this also describes the argument's constants and tuples in `shape`.
  void add(const Parameter &parameter, py::handle value, KernelArgument *shape);
  /// Chooses the device and the stream, once every argument has been added.
  void place();

  Call call;
  /// The constants that have no plain value. The key holds only their hashes.
  llvm::SmallVector<py::object, 4> roots;
  /// The streams other than the launch's on which some argument's library is working.
  llvm::SmallVector<Stream, 1> otherStreams;
  /// The arguments that are PyTorch tensors, by their places in the call.
  llvm::SmallVector<std::pair<unsigned, py::object>, 12> tensors;
  /// The host arrays that have gaps, likewise.
  std::vector<std::pair<unsigned, std::shared_ptr<const StridedView>>> views;
  /// What must live until the kernel has ended.
  std::vector<py::object> leases;
  /// If set, receives each array, by its place in the call.
  std::vector<std::pair<unsigned, Array>> *arrays = nullptr;

private:
  void addValue(py::handle value, KernelArgument *shape);
  void addForeign(py::handle value, KernelArgument *shape);
  void addTuple(py::handle tuple, KernelArgument *shape);
  void addDescriptor(const py::tuple &parts, KernelArgument *shape);
  void addConstant(py::handle value, KernelArgument *shape);
  void addInteger(py::handle value, std::optional<ScalarType> type, bool isPointer = false);
  void addFloat(double value);
  void addArray(const Array &array);
  void addRunTime(const CallArgument &argument);

  void appendToKey(char tag, llvm::StringRef bytes = "");
  void appendToKey(char tag, uint64_t word);
  void appendConstantToKey(py::handle value);
  uint64_t addRoot(py::handle object);

  [[noreturn]] void reject(PyObject *type, const Parameter &culprit, const llvm::Twine &why) const;

  llvm::StringRef kernel;
  const PythonHost *host;
  const Parameter *parameter = nullptr; ///< The one being added.
  unsigned depth = 0;                   ///< In tuples.

  const Parameter *firstOnGpu = nullptr;
  const DLPackExchange *lastAsked = nullptr; ///< For its stream.
  bool hasStream = false;
  llvm::SmallVector<std::pair<const Parameter *, CallArgument>, 4> onHost;
};

} // namespace despina
