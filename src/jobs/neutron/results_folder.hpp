// A folder with a result for each file of a stack, as earlier runs left it.
#pragma once

#include "io/stacks/stack_output.hpp"
#include "jobs/session.hpp"

namespace etendue::jobs {

/// Where a folder's record is kept: beside it, out of the way of programs that list it.
fs::path record_folder_for(const fs::path& results);

struct EarlierResult {
  std::string path;
  RecordedResult entry;
  fs::path source;
};

/// The recorded results in `results` that came from files in `sources`, which are real paths of
/// folders, or from this very job of a batch. Those of the batch's other jobs are left out.
std::vector<EarlierResult> earlier_results(const History& history, const io::StackTarget& results,
                                           const std::set<fs::path>& sources);

/// Warns of results that this run does not renew, and has them set aside if it `redoes` the folder.
void deal_with_orphans(Session& session, std::span<const EarlierResult> orphans, bool redoes);

}  // namespace etendue::jobs
