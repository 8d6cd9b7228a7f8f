#include "runtime/sim/AtomicOrder.h"

namespace despina::sim {

static void acquireFrom(Warp &warp, LaneMask lanes, const Release &release, bool blockScoped) {
  Cluster &cluster = warp.cluster;
  bool isOwn = release.cluster == cluster.id;
  if (isOwn)
    warp.acquire(lanes, release.threads);
  if (blockScoped)
    return;
  // To know how far a cluster had come is to know all that it knew by then.
  bool isNews = !isOwn && cluster.others[release.cluster] < release.time;
  if (isNews || release.continues)
    cluster.others.join(release.others);
  if (isNews)
    cluster.others.advance(release.cluster, release.time);
}

static Release releaseFrom(Warp &warp, LaneMask lanes, bool blockScoped) {
  Release release;
  release.cluster = warp.cluster.id;
  if (!blockScoped) {
    release.time = warp.cluster.now;
    release.others = warp.cluster.others;
  }
  warp.release(lanes, release.threads);
  return release;
}

static uint64_t keyOf(const Place &place) { return reinterpret_cast<uint64_t>(place.data); }

void AtomicOrder::read(const Place &place) {
  auto found = warp.grid.releases.find(keyOf(place));
  if (found == warp.grid.releases.end())
    return;
  const std::shared_ptr<const Release> &release = found->second;
  if (llvm::is_contained(seen, release))
    return;
  seen.push_back(release);
  if (semantics.acquires)
    acquireFrom(warp, lanes, *release, semantics.blockScoped);
  else
    warp.cluster.seenByRelaxedReads[keyOf(place)] = release;
}

void AtomicOrder::write(const Place &place) {
  written.push_back(keyOf(place));
  inSharedMemory = place.space == Space::Shared;
}

void AtomicOrder::finish() {
  if (!warp.grid.checksRaces || written.empty())
    return;
  const std::optional<Release> &fence = warp.cluster.lastFence;
  bool blockScoped = semantics.blockScoped || inSharedMemory;
  if (!semantics.releases && !fence) {
    if (seen.empty())
      for (uint64_t key : written)
        warp.grid.releases.erase(key);
    return;
  }
  Release release = semantics.releases ? releaseFrom(warp, lanes, blockScoped) : *fence;
  if (blockScoped) {
    release.time = 0;
    release.others = {};
  }
  if (!semantics.acquires || !semantics.releases || blockScoped) {
    for (const std::shared_ptr<const Release> &earlier : seen) {
      if (earlier->cluster == release.cluster)
        release.threads.join(earlier->threads);
      release.others.join(earlier->others);
      release.others.advance(earlier->cluster, earlier->time);
      release.continues = true;
    }
  }
  auto shared = std::make_shared<const Release>(std::move(release));
  for (uint64_t key : written)
    warp.grid.releases[key] = shared;
}

void fenceMemory(Warp &warp, LaneMask lanes, Semantics semantics) {
  Cluster &cluster = warp.cluster;
  if (!warp.grid.checksRaces)
    return;
  if (semantics.acquires)
    for (const auto &[address, release] : cluster.seenByRelaxedReads)
      acquireFrom(warp, lanes, *release, semantics.blockScoped);
  if (!semantics.releases)
    return;
  Release release = releaseFrom(warp, lanes, semantics.blockScoped);
  if (cluster.lastFence) {
    release.threads.join(cluster.lastFence->threads);
    if (semantics.blockScoped) {
      release.time = cluster.lastFence->time;
      release.others = cluster.lastFence->others;
    }
  }
  cluster.lastFence = std::move(release);
}

} // namespace despina::sim
