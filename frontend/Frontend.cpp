// The kernel's function: its arguments, its body, and the module around it.

#include "frontend/Frontend.h"

#include "frontend/Neighbours.h"
#include "frontend/evaluate/Evaluator.h"
#include "frontend/syntax/Parser.h"
#include "ir/Dialect.h"
#include "ir/Options.h"

namespace despina {

using namespace frontend;
using ModuleResult = llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>;

namespace {

class KernelBuilder {
public:
  explicit KernelBuilder(Evaluator &evaluator) : evaluator(evaluator), builder(evaluator.builder) {}

  FailureOr<mlir::OwningOpRef<mlir::ModuleOp>> build(const Val &kernel,
                                                     ArrayRef<KernelArgument> arguments) {
    Callee callee = TRY(evaluator.load(kernel));
    const FunctionDef &definition = *callee.definition;
    builder.span = definition.span;
    TRY(builder.enter(builder.kernelBody = body));
    bool isWatched = !callee.file && arguments.size() == definition.parameters.size() + 1 &&
                     arguments.back().kind == Kind::Tuple;
    if (arguments.size() > definition.parameters.size() && !isWatched)
      return builder.error() << "'" << definition.name << "' has " << definition.parameters.size()
                             << " parameters, but is given " << arguments.size() << " arguments";

    std::vector<Passed> passed;
    for (auto [parameter, argument] : llvm::zip(definition.parameters, arguments)) {
      builder.span = parameter.span;
      if (isConstexprAnnotation(parameter.annotation) && argument.kind == Kind::RunTime)
        return builder.error() << "'" << parameter.name << "' is a constexpr, so it needs a value "
                               << "and not the type " << argument.type;
      isConst = parameter.annotation && parameter.annotation->text == "const";
      bool isNamed = parameter.kind == Parameter::Kind::KeywordOnly;
      passed.push_back({TRY(declare(argument, parameter.name.str())), parameter.span,
                        isNamed ? parameter.name : ""});
    }
    builder.span = definition.span;
    isConst = false;
    Val watcher = isWatched ? TRY(declare(arguments.back(), "watcher")) : Val();
    evaluator.watcher = watcher.asRecord();
    TRY(evaluator.run(callee, TRY(evaluator.bind(callee, passed))));
    return finish(definition.name);
  }

private:
  using Kind = KernelArgument::Kind;

  FailureOr<Val> declare(const KernelArgument &argument, const std::string &name) {
    switch (argument.kind) {
    case Kind::RunTime:
      return declareRunTime(argument, name);
    case Kind::Constant:
      return evaluator.fromHost(argument.constant);
    case Kind::Descriptor:
      return declareDescriptor(argument, name);
    case Kind::Tuple:
      break;
    }
    Record tuple{.kind = Record::Kind::Tuple, .name = evaluator.save(argument.type)};
    for (auto [index, element] : llvm::enumerate(argument.elements)) {
      if (index < argument.fields.size())
        tuple.fields.push_back(evaluator.save(argument.fields[index]));
      tuple.items.push_back(TRY(declare(element, index < argument.fields.size()
                                                     ? name + "." + argument.fields[index]
                                                     : name + "[" + std::to_string(index) + "]")));
    }
    return Val(std::move(tuple));
  }

  FailureOr<Val> declareRunTime(const KernelArgument &argument, const std::string &name) {
    std::optional<DType> type = DType::parse(argument.type);
    if (!type)
      return builder.error() << "'" << argument.type << "' is not a type";
    TRY(builder.checkHasValues(*type));
    type->isConst |= isConst && type->isPointer();
    Tensor value = builder.addArgument(body, *type);

    mlir::NamedAttrList facts;
    facts.set(attr::kName, builder.ir.getStringAttr(name));
    if (argument.divisibility > 1)
      facts.set(attr::kDivisor,
                builder.ir.getI32IntegerAttr(static_cast<int>(argument.divisibility)));
    if (argument.isSmall)
      facts.set(attr::kSmallArray, builder.ir.getUnitAttr());
    if (argument.aliasGroup)
      facts.set(attr::kAliasGroup,
                builder.ir.getI32IntegerAttr(static_cast<int>(*argument.aliasGroup)));
    argumentFacts.push_back(facts.getDictionary(builder.ir.getContext()));
    if (argument.equalsOne && type->isInteger())
      ones.push_back(value);
    return Val(value);
  }

  FailureOr<Val> declareDescriptor(const KernelArgument &argument, const std::string &name) {
    size_t rank = argument.blockShape.size();
    TRY(builder.checkShape(argument.blockShape));
    if (rank == 0 || argument.elements.size() != 1 + 2 * rank ||
        !StringRef(argument.elements[0].type).starts_with("*"))
      return builder.error() << "the descriptor '" << name
                             << "' needs a pointer, and an extent and a stride for each axis";
    if (argument.roundsToTF32 && argument.elements[0].type != "*fp32")
      return builder.error() << "the descriptor '" << name << "' can round only float32 to tf32";
    std::vector<Val> items{TRY(declareRunTime(argument.elements[0], name))};
    for (auto [part, field] : llvm::enumerate(std::array{".shape[", ".strides["})) {
      std::vector<Val> values;
      for (size_t axis = 0; axis < rank; ++axis)
        values.push_back(TRY(declareRunTime(argument.elements[1 + part * rank + axis],
                                            name + field + std::to_string(axis) + "]")));
      items.push_back(Val::tuple(std::move(values)));
    }
    llvm::append_values(items, Val::tupleOf(argument.blockShape), Val(argument.padsWithNaN),
                        Val(argument.roundsToTF32));
    return Val(Record{Record::Kind::Descriptor, std::move(items)});
  }

  mlir::OwningOpRef<mlir::ModuleOp> finish(StringRef name) {
    // Only now, so that what a kernel may do never depends on an argument's being 1.
    builder.ir.setInsertionPointToStart(body);
    for (Tensor argument : ones)
      argument.ir.replaceAllUsesWith(builder.constant(1, argument.dtype).ir);

    mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(builder.location());
    evaluator.options.attachTo(*module);
    builder.ir.setInsertionPointToEnd(module->getBody());
    auto function = builder.create<mlir::func::FuncOp>(
        name, builder.ir.getFunctionType(body->getArgumentTypes(), {}));
    function.setAllArgAttrs(argumentFacts);
    builder.adopt<mlir::func::ReturnOp>(function.getBody(), body);
    return module;
  }

  Evaluator &evaluator;
  Builder &builder;
  mlir::Block *body = builder.newBlock();
  bool isConst = false;
  llvm::SmallVector<mlir::DictionaryAttr> argumentFacts;
  llvm::SmallVector<Tensor> ones;
};

ModuleResult compileFunction(mlir::MLIRContext &context, Host *host, const Neighbours *neighbours,
                             const Val &kernel, ArrayRef<KernelArgument> arguments,
                             const KernelOptions &options) {
  if (StringRef fault = Library::get().fault(); !fault.empty())
    return llvm::createStringError(fault);
  mlir::OwningOpRef<mlir::ModuleOp> module;
  {
    Evaluator evaluator(context, host, neighbours, options);
    auto built = KernelBuilder(evaluator).build(kernel, arguments);
    const Diagnostic &diagnostic = evaluator.builder.diagnostic;
    if (failed(built))
      return diagnostic.span.source ? diagnostic.toError()
                                    : llvm::createStringError(diagnostic.message);
    module = std::move(*built);
  }
  eraseUnusedValues(*module->getBody());
  return module;
}

} // namespace

ModuleResult compileToTileIR(mlir::MLIRContext &context, Host &host, HostHandle kernel,
                             llvm::ArrayRef<KernelArgument> arguments,
                             const KernelOptions &options) {
  return compileFunction(context, &host, nullptr, HostObject{kernel, /*isFunction=*/true},
                         arguments, options);
}

struct KernelFile::Contents : SyntaxTree {
  using SyntaxTree::SyntaxTree;

  std::unique_ptr<Neighbours> neighbours;

  /// The @jit functions that no later statement replaces, in order.
  std::vector<const FunctionDef *> kernels() const {
    std::vector<const FunctionDef *> found;
    for (const FunctionDef &function : functions)
      if (function.hasDecorator("jit") && bindings.contains(function.name) &&
          bindings.at(function.name).back().function == &function)
        found.push_back(&function);
    return found;
  }

  llvm::Expected<const FunctionDef *> find(StringRef name) const {
    std::vector<const FunctionDef *> all = kernels();
    if (all.empty())
      return llvm::createStringError(source.path() + ": error: there is no @jit function");
    for (const FunctionDef *function : llvm::reverse(all))
      if (name.empty() || function->name == name)
        return function;
    auto names = llvm::map_range(all, [](const FunctionDef *each) { return each->name; });
    return llvm::createStringError(source.path() + ": error: there is no kernel named '" + name +
                                   "'\nnote: its kernels are " + llvm::join(names, ", "));
  }
};

KernelFile::KernelFile(std::unique_ptr<Contents> contents) : contents(std::move(contents)) {}
KernelFile::~KernelFile() = default;

llvm::Expected<std::unique_ptr<KernelFile>> KernelFile::parse(llvm::StringRef text,
                                                              llvm::StringRef path) {
  auto contents = std::make_unique<Contents>(text.take_front(2 * limits::sourceBytes + 8), path);
  Diagnostic diagnostic;
  if (failed(Parser::parseFile(*contents, diagnostic)))
    return diagnostic.toError();
  contents->neighbours = std::make_unique<Neighbours>(*contents);
  return std::unique_ptr<KernelFile>(new KernelFile(std::move(contents)));
}

std::string KernelFile::line(llvm::StringRef path, unsigned number) const {
  for (const SyntaxTree *file : contents->neighbours->files())
    if (file->source.path() == path)
      return file->source.line(number).rtrim().str();
  return "";
}

std::vector<std::string> KernelFile::kernels() const {
  std::vector<std::string> names;
  for (const FunctionDef *function : contents->kernels())
    names.push_back(function->name.str());
  return names;
}

llvm::Expected<std::vector<std::string>> KernelFile::parameters(llvm::StringRef kernel) const {
  llvm::Expected<const FunctionDef *> function = contents->find(kernel);
  if (!function)
    return function.takeError();
  std::vector<std::string> names;
  for (const Parameter &parameter : (*function)->parameters)
    names.push_back(parameter.name.str());
  return names;
}

ModuleResult KernelFile::compile(mlir::MLIRContext &context, llvm::StringRef kernel,
                                 llvm::ArrayRef<KernelArgument> arguments,
                                 const KernelOptions &options) const {
  llvm::Expected<const FunctionDef *> function = contents->find(kernel);
  if (!function)
    return function.takeError();
  return compileFunction(context, nullptr, contents->neighbours.get(),
                         FileFunction{contents.get(), *function}, arguments, options);
}

ModuleResult KernelFile::compile(mlir::MLIRContext &context, llvm::StringRef kernel,
                                 llvm::StringRef signature, const KernelOptions &options) const {
  llvm::Expected<std::vector<KernelArgument>> arguments = parseSignature(signature);
  if (!arguments)
    return arguments.takeError();
  return compile(context, kernel, *arguments, options);
}

} // namespace despina
