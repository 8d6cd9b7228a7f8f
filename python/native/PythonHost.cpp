#include "python/native/PythonHost.h"

#include "frontend/Frontend.h"

#include "llvm/ADT/StringExtras.h"

#include <pybind11/stl.h>

using namespace llvm;

namespace despina {
namespace {

/// `value` is a `Value` of despina/_host.py.
HostValue fromPython(py::handle value) {
  auto [kind, integer, real, text, elements, fields, handle] =
      value.cast<std::tuple<int, py::int_, double, std::string, py::tuple, std::vector<std::string>,
                            HostHandle>>();
  std::string digits = py::str(integer);
  HostValue result{.kind = static_cast<HostValue::Kind>(kind),
                   .integer =
                       APInt(std::max(64u, APInt::getBitsNeeded(digits, 10) + 1), digits, 10),
                   .real = real,
                   .text = std::move(text),
                   .fields = std::move(fields),
                   .handle = handle};
  for (py::handle element : elements)
    result.elements.push_back(fromPython(element));
  return result;
}

std::optional<HostValue> fromOptional(py::handle value) {
  return value.is_none() ? std::nullopt : std::optional(fromPython(value));
}

py::tuple toValue(const HostValue &value) {
  py::list elements;
  for (const HostValue &element : value.elements)
    elements.append(toValue(element));
  return py::make_tuple(static_cast<int>(value.kind),
                        py::int_(py::str(toString(value.integer, 10, /*Signed=*/true))), value.real,
                        toPython(value.text), elements, value.fields, value.handle);
}

} // namespace

template <typename Question>
auto PythonHost::ask(Question question) -> Expected<decltype(question())> {
  py::gil_scoped_acquire gil;
  try {
    return question();
  } catch (py::error_already_set &error) {
    if (!error.matches(PyExc_Exception))
      interruption = error;
    return createStringError(StringRef(error.what()).split("\n\nAt:").first);
  } catch (const std::exception &error) {
    return createStringError(StringRef(error.what()));
  }
}

void PythonHost::rethrowInterruption() {
  if (interruption)
    throw py::error_already_set(*interruption);
}

HostValue PythonHost::encode(py::handle object) const {
  return fromPython(host.attr("encode")(object));
}

Expected<FunctionSource> PythonHost::source(HostHandle function) {
  return ask([&] {
    auto [text, file, line, defaults, followsPython] =
        host.attr("source")(function)
            .cast<std::tuple<std::string, std::string, unsigned, py::object, bool>>();
    return FunctionSource{std::move(text), std::move(file), line, fromPython(defaults).elements,
                          followsPython};
  });
}

Expected<std::optional<HostValue>> PythonHost::lookup(HostHandle function, StringRef name) {
  return ask([&] { return fromOptional(host.attr("lookup")(function, toPython(name))); });
}

Expected<std::optional<HostValue>> PythonHost::attribute(HostHandle object, StringRef name) {
  return ask([&] { return fromOptional(host.attr("attribute")(object, toPython(name))); });
}

Expected<HostValue> PythonHost::call(const HostValue &function, ArrayRef<HostValue> arguments,
                                     ArrayRef<std::string> keywords) {
  return ask([&] {
    py::list values;
    for (const HostValue &argument : arguments)
      values.append(toValue(argument));
    return fromPython(host.attr("call")(toValue(function), values, keywords.vec()));
  });
}

std::vector<std::string> PythonHost::visibleNames(HostHandle function) {
  return expectedToOptional(ask([&] {
           return host.attr("visible_names")(function).cast<std::vector<std::string>>();
         }))
      .value_or(std::vector<std::string>());
}

void PythonHost::print(StringRef line) {
  consumeError(ask([&] {
                 py::print(toPython(line));
                 return true;
               }).takeError());
}

Error PythonHost::finish() {
  return ask([&] {
           host.attr("finish")();
           return hasFinished = true;
         })
      .takeError();
}

py::tuple toPython(const Outline &outline) {
  py::list tiles, regions;
  for (const Outline::Tile &tile : outline.tiles)
    tiles.append(py::make_tuple(tile.element, tile.shape, tile.lanes, tile.warps));
  for (const std::vector<Outline> &region : outline.regions) {
    py::list ops;
    for (const Outline &op : region)
      ops.append(toPython(op));
    regions.append(ops);
  }
  return py::make_tuple(outline.name, toPython(outline.file), outline.line, outline.numbers, tiles,
                        regions);
}

py::list toPython(ArrayRef<Remark> remarks) {
  py::list list;
  for (const Remark &remark : remarks)
    list.append(py::make_tuple(toPython(remark.file), remark.line, toPython(remark.text),
                               toPython(remark.kind)));
  return list;
}

Expected<mlir::OwningOpRef<mlir::ModuleOp>>
PythonSource::translate(mlir::MLIRContext &context, ArrayRef<KernelArgument> arguments,
                        const KernelOptions &options) {
  auto module = compileToTileIR(context, *host, function, arguments, options);
  if (module)
    if (Error error = host->finish())
      return error;
  return module;
}

std::string PythonSource::line(StringRef file, unsigned number) {
  py::gil_scoped_acquire gil;
  try {
    return py::str(
        py::module_::import("despina._host").attr("source_line")(toPython(file), number));
  } catch (const std::exception &) {
    return "";
  }
}

} // namespace despina
