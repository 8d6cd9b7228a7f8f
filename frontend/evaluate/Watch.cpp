// Shows the host's watcher each value that a watched variable takes. See `compileToTileIR`.

#include "frontend/evaluate/Evaluator.h"

#include "llvm/Support/SaveAndRestore.h"

namespace despina::frontend {

LogicalResult Evaluator::showToWatcher(const Expr &target) {
  if (!watcher || frame->isPrelude || frame->isConstexpr)
    return success();
  if (target.kind == Expr::Kind::Subscript)
    return showToWatcher(*target.operands[0]);
  if (target.kind != Expr::Kind::Name) {
    for (const Expr *item : target.operands)
      TRY(showToWatcher(*item));
    return success();
  }

  Val name = Val::string(target.text.str());
  const Val *value = frame->flow.find(target.text);
  auto isName = [&](const Val &watched) { return watched.isIdentical(name); };
  if (!value || !(value->is<Tensor>() || value->isNumber()) ||
      llvm::none_of(watcher->items[1].asRecord()->items, isName))
    return success();
  const Source &source = *target.span.source;
  std::array arguments{watcher->items[2], name, Val::string(source.path().str()),
                       Val::integer(int64_t{source.position(target.span.begin).line}), *value};
  llvm::SaveAndRestore<const Record *> unwatched(watcher, nullptr);
  return callWith(unwatched.get()->items[0], arguments);
}

} // namespace despina::frontend
