#include "jobs/neutron/results_folder.hpp"

#include <fmt/format.h>
#include <unistd.h>

namespace etendue::jobs {

fs::path record_folder_for(const fs::path& results) {
  const fs::path folder = real_path(results);
  const fs::path parent = folder.parent_path();
  fs::path inside = folder / ".etendue";
  fs::path beside = parent / fmt::format(".{}.etendue", folder.filename().string());
  const auto status = io::status_of(folder);
  if (!status) return beside;
  if (io::status_of(inside)) return inside;
  if (io::status_of(beside)) return access(beside.c_str(), W_OK) == 0 ? beside : inside;
  // Above the current folder, or the top of a disk, is no place of ours.
  const auto above = io::status_of(parent);
  const bool ours = above && above->st_dev == status->st_dev && access(parent.c_str(), W_OK) == 0 &&
                    !(fs::current_path() / "").string().starts_with((folder / "").string());
  return ours ? beside : inside;
}

std::vector<EarlierResult> earlier_results(const History& history, const io::StackTarget& results,
                                           const std::set<fs::path>& sources) {
  std::vector<EarlierResult> found;
  if (results.path.empty() || !results.is_folder()) return found;
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator(results.path, ignored)) {
    const auto entry = history.record.result_at(file.path());
    if (!entry) continue;
    const bool own = history.job != 0 && entry->job == history.job;
    if (!own && history.is_listed && history.is_listed(entry->job)) continue;
    const fs::path source = history.record.path_of(entry->origin.source);
    if (own || (entry->recipe != 0 && sources.contains(source.parent_path()))) {
      found.push_back({file.path().string(), *entry, source});
    }
  }
  std::ranges::sort(found, io::natural_less, &EarlierResult::path);
  return found;
}

void deal_with_orphans(Session& session, std::span<const EarlierResult> orphans, bool redoes) {
  if (orphans.empty()) return;
  const std::string which =
      orphans.front().path +
      (orphans.size() > 1 ? fmt::format(" and {} more", orphans.size() - 1) : "");
  if (!redoes) {
    return session.warn(fmt::format(
        "the input of {} is gone, and the result stays: --force sets such results aside", which));
  }
  for (const EarlierResult& orphan : orphans) session.files().set_aside(orphan.path);
  session.warn(
      fmt::format("{} came from input that this run lacks: .stale is added to the name", which));
}

}  // namespace etendue::jobs
