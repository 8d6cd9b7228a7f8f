#include "jit/Despina.h"

#include "jit/FileSource.h"
#include "jit/Kernel.h"
#include "runtime/cuda/Gpu.h"

using namespace llvm;

namespace despina {
inline namespace v1 {
namespace {

void check(Error error) {
  if (!error)
    return;
  using Kind = Failure::Kind;
  Kind kind = error.isA<SourceError>()     ? Kind::Compilation
              : error.isA<KernelFault>()   ? Kind::Fault
              : error.isA<DriverError>()   ? Kind::Driver
              : error.isA<InternalError>() ? Kind::Internal
                                           : Kind::Usage;
  throw Failure(kind, toString(std::move(error)));
}

template <typename T>
T unwrap(Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

[[noreturn]] void reject(const Twine &message) {
  throw Failure(Failure::Kind::Usage, message.str());
}

bool isConstant(const KernelArgument &argument) {
  return argument.kind == KernelArgument::Kind::Constant ||
         (argument.kind == KernelArgument::Kind::Tuple && all_of(argument.elements, isConstant));
}

KernelArgument parseConstant(const std::string &spelling) {
  std::vector<KernelArgument> parsed = unwrap(parseSignature(spelling));
  if (parsed.size() != 1 || !isConstant(parsed[0]))
    reject("'" + spelling + "' is not one constant");
  return parsed[0];
}

const CompiledKernel &codeOf(const std::shared_ptr<const void> &code) {
  return *static_cast<const CompiledKernel *>(code.get());
}

} // namespace

const char *version() { return DESPINA_VERSION; }

const std::string &Compiled::ptx() const { return codeOf(code).artifact.ptx; }
unsigned Compiled::threads() const { return codeOf(code).artifact.info.threads; }
unsigned Compiled::sharedBytes() const { return codeOf(code).artifact.info.sharedBytes; }
unsigned Compiled::registers() const { return codeOf(code).loaded->resources().registers; }
bool Compiled::isSimulated() const { return codeOf(code).device.properties().isSimulator; }

struct Module::Contents {
  SourceFile file;
  StringMap<Kernel> kernels;
};

Module::Module(std::string text, std::string path) : contents(std::make_shared<Contents>()) {
  contents->file = unwrap(SourceFile::parse(std::move(text), std::move(path)));
  for (const std::string &name : kernels())
    contents->kernels.try_emplace(name);
}

std::vector<std::string> Module::kernels() const { return contents->file.parsed->kernels(); }

Compiled Module::launch(const std::string &name, Grid grid, const std::vector<Arg> &arguments,
                        const LaunchOptions &options) const {
  auto found = contents->kernels.find(name);
  if (found == contents->kernels.end())
    reject(contents->file.path + " has no kernel '" + name + "'; it has: " + join(kernels(), ", "));
  if (std::max({grid.x, grid.y, grid.z}) > INT32_MAX)
    reject("each extent of the grid of " + name + " must be at most 2147483647");
  Call call{.options = {options.numWarps, options.numStages, options.maxRegisters},
            .grid = {grid.x, grid.y, grid.z},
            .stream = options.stream};

  std::optional<size_t> onHost, onDevice;
  for (auto [i, argument] : enumerate(arguments)) {
    if (argument.kind == Arg::Kind::Constant) {
      call.constants.append({utostr(argument.text.size()), ":", argument.text});
      continue;
    }
    std::optional<ScalarType> type = parseScalarType(argument.text);
    if (!type)
      reject("argument " + Twine(i + 1) + " of " + name + " has the unknown type " + argument.text);
    call.constants += 'r';
    CallArgument &added = call.arguments.emplace_back(CallArgument{argument.bits});
    added.type = *type;
    if (argument.kind == Arg::Kind::Scalar)
      continue;
    added.isPointer = true;
    added.isReadOnly = argument.kind == Arg::Kind::ReadOnlyHost;
    added.begin = argument.bits;
    added.end = argument.bits + argument.count * bytesOf(*type);
    (argument.kind == Arg::Kind::Device ? onDevice : onHost) = i + 1;
  }
  if (onHost && onDevice)
    reject("argument " + Twine(*onHost) + " of " + name + " is on the host, but argument " +
           Twine(*onDevice) + " is on the device");
  if (onDevice)
    call.gpu = unwrap(Gpu::currentOrdinal());
  else if (!onHost)
    call.gpu = expectedToOptional(Gpu::currentOrdinal()).value_or(Call::simulator);

  Kernel &kernel = found->second;
  std::shared_ptr<const CompiledKernel> code = kernel.find(call);
  if (!code) {
    std::vector<KernelArgument> parameters;
    for (const Arg &argument : arguments)
      parameters.push_back(argument.kind == Arg::Kind::Constant ? parseConstant(argument.text)
                                                                : KernelArgument());
    FileSource source(contents->file, name);
    code = unwrap(kernel.compile(call, std::move(parameters), source));
  }
  check(code->launch(call, {.checkRaces = options.checkRaces}));
  return Compiled(std::move(code));
}

} // namespace v1
} // namespace despina
