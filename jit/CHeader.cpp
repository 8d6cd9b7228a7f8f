#include "jit/CHeader.h"

#include "frontend/Frontend.h"
#include "jit/Call.h"

using namespace llvm;

namespace despina {
namespace {

/// The part that is the same for every kernel, and so may be included many times.
constexpr StringLiteral common = R"(#include <cuda.h>
#include <stdint.h>
#include <string.h>

#ifndef DESPINA_HEADER_SUPPORT_1
#define DESPINA_HEADER_SUPPORT_1
#define DESPINA1_TRY(call) do { CUresult s_ = (call); if (s_ != CUDA_SUCCESS) return s_; } while (0)
static inline int64_t despina1_add(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }
static inline int64_t despina1_sub(int64_t a, int64_t b) { return (int64_t)((uint64_t)a - (uint64_t)b); }
static inline int64_t despina1_mul(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }
static inline int64_t despina1_div(int64_t a, int64_t b) { return b == 0 ? 0 : b == -1 ? despina1_sub(0, a) : a / b; }
static inline int64_t despina1_rem(int64_t a, int64_t b) { return b == 0 ? a : b == -1 ? 0 : a % b; }
static inline int64_t despina1_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t despina1_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t despina1_wrap(int64_t a, int bits) { return (int64_t)((uint64_t)a << (64 - bits)) >> (64 - bits); }
static inline uint64_t despina1_reciprocal(int64_t value) {
  uint64_t d = value < 0 ? 0 - (uint64_t)value : (uint64_t)value, shift = 0;
  if (d == 0) return (uint64_t)32 << 32;
  if (d > 0x80000000u) d = 0x80000000u;
  while ((uint64_t)1 << shift < d) ++shift;
  return shift << 32 | (((((uint64_t)1 << shift) - d) << 32) / d + 1);
}
static inline int despina1_can_map(int64_t address, int rank, const cuuint64_t *extents, const cuuint64_t *strides) {
  int axis, valid = address != 0 && address % 16 == 0;
  for (axis = 0; axis < rank; ++axis) valid &= extents[axis] >= 1 && extents[axis] <= (uint64_t)1 << 32;
  for (axis = 1; axis < rank; ++axis) valid &= strides[axis - 1] % 16 == 0 && strides[axis - 1] < (uint64_t)1 << 40;
  return valid;
}
typedef struct { CUmodule module; CUfunction function; uint64_t resident_blocks; } despina1_code;
static inline CUresult despina1_load(despina1_code *code, const void *cubin, const char *entry, int threads, int shared, int cluster) {
  CUdevice device;
  CUlaunchConfig config;
  int each = cluster, count;
  DESPINA1_TRY(cuModuleLoadData(&code->module, cubin));
  DESPINA1_TRY(cuModuleGetFunction(&code->function, code->module, entry));
  DESPINA1_TRY(cuFuncSetAttribute(code->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared));
  if (cluster > 1) {
    memset(&config, 0, sizeof config);
    config.gridDimX = (unsigned)cluster, config.blockDimX = (unsigned)threads, config.sharedMemBytes = (unsigned)shared;
    config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1;
    DESPINA1_TRY(cuOccupancyMaxActiveClusters(&count, code->function, &config));
  } else {
    DESPINA1_TRY(cuCtxGetDevice(&device));
    DESPINA1_TRY(cuDeviceGetAttribute(&count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
    DESPINA1_TRY(cuOccupancyMaxActiveBlocksPerMultiprocessor(&each, code->function, threads, (size_t)shared));
  }
  code->resident_blocks = (uint64_t)each * (uint64_t)count;
  return CUDA_SUCCESS;
}
#endif
)";

bool isIdentifier(StringRef name) {
  return !name.empty() && !isDigit(name[0]) &&
         all_of(name, [](char c) { return isAlnum(c) || c == '_'; });
}

/// Floats that C lacks are passed as their bits.
std::string cTypeOf(StringRef name) {
  if (name.starts_with("*"))
    return "CUdeviceptr";
  ScalarType type = parseScalarType(name).value_or(ScalarType::I32);
  if (type == ScalarType::FP32 || type == ScalarType::FP64)
    return type == ScalarType::FP32 ? "float" : "double";
  return formatv("{0}int{1}_t", isSigned(type) ? "" : "u", 8 * bytesOf(type));
}

void flatten(ArrayRef<KernelArgument> arguments, std::vector<const KernelArgument *> &leaves) {
  for (const KernelArgument &argument : arguments) {
    if (argument.kind == KernelArgument::Kind::RunTime)
      leaves.push_back(&argument);
    flatten(argument.elements, leaves);
  }
}

class HeaderWriter {
public:
  HeaderWriter(StringRef prefix, ArrayRef<const KernelArgument *> arguments,
               ArrayRef<HeaderVariant> variants, raw_ostream &os)
      : prefix(prefix), arguments(arguments), variants(variants), os(os) {
    // A user's name may be a C keyword, or not be ASCII, so none is used bare.
    for (auto [i, argument] : enumerate(variants[0].info->arguments))
      names.push_back(isIdentifier(argument.name) && !is_contained(names, "arg_" + argument.name)
                          ? "arg_" + argument.name
                          : "arg" + utostr(i));
  }

  void write() {
    os << "/* Written by `despina compile`. It needs only the CUDA driver: link with -lcuda. */\n"
       << "#pragma once\n\n"
       << common << '\n';
    for (auto [i, variant] : enumerate(variants))
      writeCubin(i, variant.cubin);
    writeLoading();
    writeLaunch();
  }

private:
  void writeCubin(size_t index, StringRef cubin) {
    os << formatv("static const uint64_t {0}_cubin{1}[] = {{", prefix, index);
    for (size_t at = 0; at < cubin.size(); at += 8) {
      uint64_t word = 0;
      std::memcpy(&word, cubin.data() + at, std::min<size_t>(8, cubin.size() - at));
      os << (at % 64 ? "" : "\n") << "0x" << utohexstr(word) << "u,";
    }
    os << "\n};\n\n";
  }

  void writeLoading() {
    os << formatv("typedef struct {{ despina1_code code[{1}]; } {0}_kernel;\n\n"
                  "/* Loads the kernel into the current context. */\n"
                  "static inline CUresult {0}_load({0}_kernel *kernel) {{\n",
                  prefix, variants.size());
    for (auto [i, variant] : enumerate(variants))
      os << formatv("  DESPINA1_TRY(despina1_load(&kernel->code[{1}], {0}_cubin{1}, \"{2}\", {3}, "
                    "{4}, {5}));\n",
                    prefix, i, variant.info->entry, variant.info->threads,
                    variant.info->sharedBytes, variant.info->clusterSize);
    os << formatv("  return CUDA_SUCCESS;\n}\n\n"
                  "static inline CUresult {0}_unload({0}_kernel *kernel) {{\n",
                  prefix);
    for (size_t i = 0; i < variants.size(); ++i)
      os << formatv("  DESPINA1_TRY(cuModuleUnload(kernel->code[{0}].module));\n", i);
    os << "  return CUDA_SUCCESS;\n}\n\n";
  }

  void writeLaunch() {
    os << "/* Returns CUDA_ERROR_INVALID_VALUE for an argument that is not as the signature said. "
          "*/\n"
       << formatv("static inline CUresult {0}_launch(const {0}_kernel *kernel, CUstream stream,\n"
                  "    unsigned grid_x, unsigned grid_y, unsigned grid_z",
                  prefix);
    for (auto [argument, name] : zip(arguments, names))
      os << ",\n    " << cTypeOf(argument->type) << ' ' << name << " /* " << argument->type
         << " */";
    os << ") {\n  uint64_t programs = (uint64_t)grid_x * grid_y * grid_z;\n"
          "  CUresult status = CUDA_SUCCESS;\n";
    for (auto [argument, name] : zip(arguments, names)) {
      if (argument->equalsOne)
        os << formatv("  if ({0} != 1) return CUDA_ERROR_INVALID_VALUE;\n", name);
      else if (argument->divisibility > 1)
        os << formatv("  if ({0} % {1} != 0) return CUDA_ERROR_INVALID_VALUE;\n", name,
                      argument->divisibility);
    }
    os << "  if (programs == 0) return CUDA_SUCCESS;\n";
    for (auto [i, variant] : enumerate(variants))
      writeAttempt(i, *variant.info);
    os << "  return CUDA_ERROR_INVALID_VALUE;\n}\n";
  }

  /// A block that launches one variant and returns, or leaves early if it cannot be used.
  void writeAttempt(size_t index, const KernelInfo &info) {
    os << formatv("  do {{\n    const despina1_code *code = &kernel->code[{0}];\n", index);
    writeGrid(info);
    for (const HostExpr &requirement : info.requirements)
      os << "    if (" << expression(requirement) << " < 0) break;\n";

    std::vector<std::string> parameters = names, scratch;
    std::string allocations;
    for (auto [i, param] : enumerate(info.derived)) {
      std::string name = parameters.emplace_back("derived" + utostr(i));
      if (param.kind == DerivedParam::Kind::TensorMap) {
        writeTensorMap(name, param.map);
      } else if (param.kind == DerivedParam::Kind::Scratch) {
        os << "    CUdeviceptr " << scratch.emplace_back(name) << " = 0;\n";
        allocations += formatv("    if (status == CUDA_SUCCESS) status = cuMemAllocAsync(&{0}, "
                               "(size_t)despina1_max({1}, 1) * x * y * z, stream);\n",
                               name, expression(param.value));
      } else {
        os << formatv("    uint64_t {0} = {1}({2});\n", name,
                      param.kind == DerivedParam::Kind::Reciprocal ? "despina1_reciprocal"
                                                                   : "(uint64_t)",
                      expression(param.value));
      }
    }

    os << allocations << "    void *parameters[] = {";
    for (const std::string &name : parameters)
      os << '&' << name << ", ";
    os << formatv(
        "0};\n    if (status == CUDA_SUCCESS) status = cuLaunchKernel(code->function, "
        "(unsigned)x, (unsigned)y, (unsigned)z, {0}, 1, 1, {1}, stream, parameters, 0);\n",
        info.threads, info.sharedBytes);
    for (const std::string &name : scratch)
      os << formatv("    if ({0}) DESPINA1_TRY(cuMemFreeAsync({0}, stream));\n", name);
    os << "    return status;\n  } while (0);\n";
  }

  void writeGrid(const KernelInfo &info) {
    if (info.gridMode == GridMode::Direct) {
      os << "    uint64_t x = grid_x, y = grid_y, z = grid_z;\n";
    } else {
      os << "    uint64_t x = programs, y = 1, z = 1;\n"
            "    if (x + code->resident_blocks > INT32_MAX) break;\n";
      if (info.gridMode == GridMode::Persistent)
        os << formatv("    x = (x + {0} - 1) / {0} * {0};\n"
                      "    if (x > code->resident_blocks) x = code->resident_blocks;\n",
                      info.clusterSize);
    }
    if (info.clusterSize > 1)
      os << formatv("    if (x % {0} != 0) break;\n", info.clusterSize);
  }

  void writeTensorMap(StringRef name, const TensorMapRecipe &map) {
    auto list = [&](ArrayRef<HostExpr> exprs) {
      std::string text;
      for (const HostExpr &expr : exprs)
        text += "(cuuint64_t)" + expression(expr) + ", ";
      return "{" + text + "0}";
    };
    os << formatv(
        "    CUtensorMap {0} __attribute__((aligned(64)));\n    {{\n"
        "      int64_t address = {1};\n"
        "      cuuint64_t extents[] = {2};\n      cuuint64_t strides[] = {3};\n"
        "      cuuint32_t box[] = {{{4}}, steps[] = {{1, 1, 1, 1, 1};\n"
        "      if (!despina1_can_map(address, {5}, extents, strides)) break;\n"
        "      DESPINA1_TRY(cuTensorMapEncodeTiled(&{0}, CU_TENSOR_MAP_DATA_TYPE_UINT{6}, {5}, "
        "(void *)address,\n          extents, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, "
        "CU_TENSOR_MAP_SWIZZLE_{7},\n          CU_TENSOR_MAP_L2_PROMOTION_L2_128B, "
        "CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));\n    }\n",
        name, expression(map.address), list(map.extents), list(map.strideBytes),
        make_range(map.box.begin(), map.box.end()), map.extents.size(), 8 * map.elementBytes,
        map.swizzleBytes ? utostr(map.swizzleBytes) + "B" : "NONE");
  }

  std::string expression(const HostExpr &expr) const {
    using Op = HostExpr::Op;
    static const std::map<Op, StringRef> binary = {
        {Op::Add, "add"}, {Op::Sub, "sub"}, {Op::Mul, "mul"}, {Op::Div, "div"},
        {Op::Rem, "rem"}, {Op::Min, "min"}, {Op::Max, "max"}};
    SmallVector<std::string> stack;
    for (auto [op, operand] : expr.steps) {
      if (op == Op::Constant) {
        stack.push_back(operand == INT64_MIN ? "INT64_MIN" : "INT64_C(" + itostr(operand) + ")");
      } else if (op == Op::Argument) {
        stack.push_back(formatv("(int64_t)(int{0}_t){1}",
                                8 * variants[0].info->arguments[operand].bytes, names[operand]));
      } else if (op == Op::GridSize) {
        stack.push_back(formatv("(int64_t)grid_{0}", "xyz"[operand]));
      } else if (op == Op::Wrap) {
        stack.back() = formatv("despina1_wrap({0}, {1})", stack.back(), operand).str();
      } else {
        std::string right = stack.pop_back_val();
        stack.back() = formatv("despina1_{0}({1}, {2})", binary.at(op), stack.back(), right).str();
      }
    }
    return stack.back();
  }

  StringRef prefix;
  ArrayRef<const KernelArgument *> arguments;
  ArrayRef<HeaderVariant> variants;
  raw_ostream &os;
  std::vector<std::string> names;
};

} // namespace

bool needsFallback(const KernelInfo &info) {
  return !info.requirements.empty() || info.clusterSize > 1 ||
         any_of(info.derived, [](const DerivedParam &param) {
           return param.kind == DerivedParam::Kind::TensorMap;
         });
}

Expected<std::string> writeCHeader(StringRef prefix, ArrayRef<KernelArgument> signature,
                                   ArrayRef<HeaderVariant> variants) {
  if (prefix.empty())
    prefix = variants[0].info->sourceName;
  if (!isIdentifier(prefix))
    return make_error<UsageError>("'" + prefix + "' is not a C identifier; give one with --name");
  std::vector<const KernelArgument *> arguments;
  flatten(signature, arguments);
  if (arguments.size() != variants[0].info->arguments.size())
    return make_error<UsageError>("for a header, the signature must list every run-time parameter");
  std::string text;
  raw_string_ostream os(text);
  HeaderWriter(prefix, arguments, variants, os).write();
  return text;
}

} // namespace despina
