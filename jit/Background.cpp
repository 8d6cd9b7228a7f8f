#include "jit/Background.h"

#include <condition_variable>

using namespace llvm;

namespace despina {
namespace {

/// The compiler recurses on deep expressions, and a thread's default stack may be small.
constexpr unsigned kStackBytes = 64 << 20;

struct Activity {
  std::mutex mutex;
  std::condition_variable changed;
  unsigned busyThreads = 0;
  unsigned forks = 0;

  void leave() {
    std::scoped_lock lock(mutex);
    --busyThreads;
    changed.notify_all();
  }
};

// Never destroyed: an abandoned compilation may still be running while the process exits.
Activity *activity = new Activity;
/// Python code that a kernel calls may itself compile, or fork.
thread_local unsigned barriersHeld = 0;

} // namespace

ForkBarrier::ForkBarrier() {
  if (barriersHeld++ > 0)
    return;
  std::unique_lock lock(activity->mutex);
  activity->changed.wait(lock, [] { return activity->forks == 0; });
  ++activity->busyThreads;
}

ForkBarrier::~ForkBarrier() {
  if (--barriersHeld == 0)
    activity->leave();
}

void pauseCompilations() {
  std::unique_lock lock(activity->mutex);
  ++activity->forks;
  // A thread that is compiling cannot wait for the others, which may be waiting for its code.
  activity->changed.wait(lock, [] { return activity->busyThreads == 0 || barriersHeld > 0; });
}

void resumeCompilations(bool isChild) {
  if (isChild) {
    activity = new Activity{.busyThreads = barriersHeld > 0};
    return;
  }
  std::scoped_lock lock(activity->mutex);
  --activity->forks;
  activity->changed.notify_all();
}

/// Stands for the caller's source, which an abandoned compilation outlives.
struct BackgroundCompilation::Shared final : Source {
  Shared(Source &source, bool verify) : source(&source), compilation(*this, verify) {}

  Expected<mlir::OwningOpRef<mlir::ModuleOp>> translate(mlir::MLIRContext &context,
                                                        ArrayRef<KernelArgument> arguments,
                                                        const KernelOptions &options) override {
    return source->translate(context, arguments, options);
  }

  std::string line(StringRef file, unsigned number) override {
    std::scoped_lock lock(mutex);
    return source ? source->line(file, number) : "";
  }

  std::mutex mutex;
  Source *source;
  Compilation compilation;
};

BackgroundCompilation::BackgroundCompilation(Source &source, bool verify)
    : shared(std::make_shared<Shared>(source, verify)) {}

BackgroundCompilation::~BackgroundCompilation() {
  shared->compilation.cancel();
  std::scoped_lock lock(shared->mutex);
  shared->source = nullptr;
}

Compilation &BackgroundCompilation::compilation() const { return shared->compilation; }

llvm::thread BackgroundCompilation::start(unique_function<void(Compilation &)> work) {
  {
    std::scoped_lock lock(activity->mutex);
    ++activity->busyThreads;
  }
  return llvm::thread(std::optional(kStackBytes),
                      [shared = shared, work = std::move(work)]() mutable {
                        work(shared->compilation);
                        work = nullptr;
                        shared.reset();
                        activity->leave();
                      });
}

} // namespace despina
