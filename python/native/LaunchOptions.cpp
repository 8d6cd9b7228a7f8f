#include "python/native/LaunchOptions.h"

using namespace llvm;

namespace despina {
namespace {

/// The value that was given for an option.
struct Given {
  [[noreturn]] void reject(const Twine &why) const {
    raise(PyExc_ValueError, std::string(py::str(keyword)) + " of " + kernel + " " + why);
  }

  uint16_t count() const {
    int64_t number = PyIndex_Check(value.ptr()) ? asIndex(value) : -1;
    if (!isUInt<16>(number))
      reject("must be a small whole number, not " + std::string(py::repr(value)));
    return static_cast<uint16_t>(number);
  }

  bool flag() const { return py::bool_(py::reinterpret_borrow<py::object>(value)); }

  py::handle keyword, value;
  StringRef kernel;
};

using Setter = void (*)(const Given &, CallOptions &);

// clang-format off
constexpr std::pair<const char *, Setter> kOptions[] = {
    {"num_warps", [](const Given &given, CallOptions &to) { to.numWarps = given.count(); }},
    {"num_stages", [](const Given &given, CallOptions &to) { to.numStages = given.count(); }},
    {"maxnreg", [](const Given &given, CallOptions &to) { to.maxRegisters = given.count(); }},
    {"debug", [](const Given &given, CallOptions &to) { to.debug |= given.flag(); }},
    {"launch_cooperative_grid", [](const Given &given, CallOptions &to) { to.cooperative = given.flag(); }},
    {"launch_pdl", [](const Given &given, CallOptions &to) { to.dependent = given.flag(); }},
    {"enable_fp_fusion", [](const Given &given, CallOptions &to) {
       to.fuseMultiplyAdd = given.flag();
       to.isFusionStated = true;
     }},
    // Each of the other precisions is at most as accurate as float32.
    {"default_dot_input_precision", [](const Given &given, CallOptions &to) {
       to.tf32ByDefault = given.value.equal(py::str("tf32"));
     }},
    {"ir_override", [](const Given &given, CallOptions &) {
       given.reject("names a file of Triton's IR, which Despina cannot read");
     }},
};

/// Triton's options that change no result, and that this compiler decides for itself.
constexpr const char *kIgnored[] = {
    "allowed_dot_input_precisions", "arch", "backend_name", "clc", "deprecated_fp8_dot_operand_dtypes",
    "enable_reflect_ftz", "extern_libs", "fpsan_homomorphic_casts", "instrumentation_mode",
    "max_num_imprecise_acc_default", "min_shared_mem", "num_ctas", "ptx_options", "ptx_version",
    "sanitize_overflow", "sched4reg", "supported_fp8_dtypes", "warp_size",
};
// clang-format on

/// From each name to its place in `kOptions`, or to None.
py::handle indexOptions() {
  py::dict places;
  for (auto [place, option] : enumerate(kOptions))
    places[option.first] = place;
  for (const char *name : kIgnored)
    places[name] = py::none();
  return places.release();
}

} // namespace

int64_t asIndex(py::handle value) {
  int64_t index = PyNumber_AsSsize_t(value.ptr(), nullptr);
  if (index == -1 && PyErr_Occurred())
    throw py::error_already_set();
  return index;
}

bool setOption(py::handle keyword, py::handle value, StringRef kernel, CallOptions &options) {
  static py::handle places = nullptr; // Guarded by the GIL.
  if (!places)
    places = indexOptions();
  PyObject *place = PyDict_GetItem(places.ptr(), keyword.ptr());
  if (place && place != Py_None && !value.is_none())
    kOptions[PyLong_AsSize_t(place)].second({keyword, value, kernel}, options);
  return place != nullptr;
}

py::dict toKeywords(const CallOptions &options) {
  using namespace py::literals;
  return py::dict(
      "num_warps"_a = options.numWarps, "num_stages"_a = options.numStages,
      "maxnreg"_a = options.maxRegisters, "debug"_a = options.debug,
      "launch_cooperative_grid"_a = options.cooperative, "launch_pdl"_a = options.dependent,
      "enable_fp_fusion"_a =
          options.isFusionStated ? py::object(py::bool_(options.fuseMultiplyAdd)) : py::none(),
      "default_dot_input_precision"_a = options.tf32ByDefault ? "tf32" : "ieee");
}

} // namespace despina
