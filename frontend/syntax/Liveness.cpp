#include "frontend/syntax/Liveness.h"

#include "llvm/ADT/SmallBitVector.h"
#include "llvm/Support/SaveAndRestore.h"

namespace despina::frontend {
namespace {

/// A bit for each name that some statement indexes to assign to it.
using Names = llvm::SmallBitVector;

class Liveness {
public:
  explicit Liveness(const Suite &body) {
    for (Suite pending = body; !pending.empty();) {
      const Stmt *stmt = pending.back();
      pending.pop_back();
      llvm::append_range(pending, llvm::concat<const Stmt *const>(stmt->body, stmt->otherwise));
      for (const Expr *target : leavesOf(stmt->targets))
        if (target->kind == Expr::Kind::Subscript)
          bits.try_emplace(target->root().text, bits.size());
    }
    if (!bits.empty())
      before(body, Names(bits.size()));
  }

  llvm::DenseSet<const Expr *> unread;

private:
  static llvm::SmallVector<const Expr *> leavesOf(ArrayRef<const Expr *> targets) {
    llvm::SmallVector<const Expr *> leaves;
    for (const Expr *target : targets) {
      if (target->kind == Expr::Kind::Tuple || target->kind == Expr::Kind::Starred)
        leaves.append(leavesOf(target->operands));
      else
        leaves.push_back(target);
    }
    return leaves;
  }

  void set(Names &names, StringRef name, bool isLive) const {
    if (auto bit = bits.find(name); bit != bits.end())
      names[bit->second] = isLive;
  }

  Names readBy(ArrayRef<const Expr *> expressions) const {
    Names names(bits.size());
    llvm::SmallSetVector<const Expr *, 16> reached(expressions.begin(), expressions.end());
    for (size_t next = 0; next < reached.size(); ++next) {
      if (const Expr *expr = reached[next]; expr && expr->kind == Expr::Kind::Name)
        set(names, expr->text, true);
      else if (expr)
        reached.insert_range(expr->operands);
    }
    return names;
  }

  Names before(const Suite &suite, Names live) {
    for (const Stmt *stmt : llvm::reverse(suite))
      live = before(*stmt, live);
    return live;
  }

  Names before(const Stmt &stmt, const Names &live) {
    switch (stmt.kind) {
    case Stmt::Kind::Assign:
      return beforeAssignment(stmt, live);
    case Stmt::Kind::If:
      return beforeBranches(&stmt, live);
    case Stmt::Kind::For:
    case Stmt::Kind::While:
      return beforeLoop(stmt, live);
    case Stmt::Kind::Return:
      return readBy(stmt.value);
    case Stmt::Kind::Break:
      return afterLoop;
    case Stmt::Kind::Continue:
      return afterTrip;
    default:
      return live | readBy({stmt.value, stmt.extra});
    }
  }

  Names beforeAssignment(const Stmt &stmt, Names live) {
    llvm::SmallVector<const Expr *> targets = leavesOf(stmt.targets);
    Names read = readBy(stmt.value);
    for (const Expr *target : llvm::reverse(targets)) {
      if (target->kind == Expr::Kind::Name)
        set(live, target->text, false);
      if (target->kind != Expr::Kind::Subscript)
        continue;
      if (isFinal && !live[bits.lookup(target->root().text)])
        unread.insert(target);
      Names indices = readBy(target);
      set(indices, target->root().text, false);
      live |= indices;
    }
    if (llvm::all_of(targets,
                     [&](const Expr *target) {
                       return target->kind == Expr::Kind::Subscript &&
                              target->root().text == targets.front()->root().text;
                     }) &&
        !targets.empty())
      set(read, targets.front()->root().text, false);
    return live | read;
  }

  /// A chain of `elif` may be too long to follow by recursion.
  Names beforeBranches(const Stmt *stmt, const Names &after) {
    Names live(bits.size());
    for (;; stmt = stmt->otherwise.front()) {
      live |= readBy(stmt->value) | before(stmt->body, after);
      if (stmt->otherwise.size() != 1 || stmt->otherwise.front()->kind != Stmt::Kind::If)
        return live | before(stmt->otherwise, after);
    }
  }

  /// One pass over the body finds all that a trip reads first, so nested loops are not exponential.
  Names beforeLoop(const Stmt &stmt, const Names &after) {
    Names head = before(stmt.otherwise, after);
    if (stmt.kind == Stmt::Kind::While)
      head |= readBy(stmt.value);
    llvm::SaveAndRestore inLoop(afterLoop, after);
    llvm::SaveAndRestore inTrip(afterTrip, head);
    bool wasFinal = std::exchange(isFinal, false);
    head |= before(stmt.body, head);
    afterTrip = head;
    isFinal = wasFinal;
    if (isFinal)
      before(stmt.body, head);
    return head | readBy(stmt.value);
  }

  llvm::DenseMap<StringRef, unsigned> bits;
  Names afterLoop, afterTrip;
  bool isFinal = true;
};

} // namespace

llvm::DenseSet<const Expr *> findUnreadTargets(const Suite &body) { return Liveness(body).unread; }

} // namespace despina::frontend
