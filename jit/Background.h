// How a compilation, which may take minutes, lives with the rest of its process: it can be given up
// when the user presses Ctrl-C, and a fork waits for it.

#pragma once

#include "jit/Compiler.h"

#include "llvm/Support/thread.h"

#include <chrono>
#include <future>

namespace despina {

/// Asked now and then, on the thread that wants the result. True gives up the wait.
using InterruptCheck = llvm::function_ref<bool()>;
constexpr std::chrono::milliseconds kInterruptCheckPeriod(50);

inline llvm::Error makeInterruption() { return llvm::createStringError("interrupted"); }

/// Call these around `fork`. A child has only one thread, so a lock that a compilation held, in
/// Despina or in LLVM, would stay locked there for ever. The first waits for those in progress.
void pauseCompilations();
void resumeCompilations(bool isChild);

/// A compilation whose slow part runs on a thread of its own. LLVM and the driver cannot be stopped
/// at just any point, so an interrupted caller leaves at once and the thread ends when it can.
/// Its caller holds a `ForkBarrier`.
class BackgroundCompilation {
public:
  BackgroundCompilation(Source &source, bool verify);
  BackgroundCompilation(const BackgroundCompilation &) = delete;
  ~BackgroundCompilation();

  Compilation *operator->() const { return &compilation(); }

  /// `work` may outlive this call, so it must own all that it uses. With no check for interruptions
  /// it runs on the caller's thread.
  template <typename T>
  llvm::Expected<T> run(std::function<llvm::Expected<T>(Compilation &)> work,
                        InterruptCheck isInterrupted) {
    if (!isInterrupted)
      return work(compilation());
    std::packaged_task<llvm::Expected<T>(Compilation &)> task(std::move(work));
    std::future<llvm::Expected<T>> result = task.get_future();
    llvm::thread worker = start(std::move(task));
    while (result.wait_for(kInterruptCheckPeriod) != std::future_status::ready)
      if (isInterrupted()) {
        worker.detach();
        return makeInterruption();
      }
    worker.join();
    return result.get();
  }

private:
  struct Shared;

  Compilation &compilation() const;
  llvm::thread start(llvm::unique_function<void(Compilation &)> work);

  std::shared_ptr<Shared> shared;
};

/// Holds off forks for as long as it lives. One thread may hold several.
class ForkBarrier {
public:
  ForkBarrier();
  ForkBarrier(const ForkBarrier &) = delete;
  ~ForkBarrier();
};

} // namespace despina
