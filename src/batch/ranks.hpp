// A batch over several processes. Rank 0 keeps the board and runs jobs too; the others ask it for
// a job whenever one of their slots is free.
#pragma once

#include <atomic>

#include "batch/board.hpp"
#include "batch/mpi.hpp"

namespace etendue::batch {

/// A process's place among the others. The defaults are for one that is alone.
struct RankPlace {
  int rank = 0;
  int ranks = 1;
  int rank_on_node = 0;
  int ranks_on_node = 1;
  int ranks_on_cores = 1;  ///< That are bound to the very same cores, or alike unbound.
};

/// Every rank calls this with the name that it was given. All get rank 0's `text` of the list.
RankPlace meet_ranks(Mpi& mpi, const std::string& list, std::string& text);

/// On the other ranks.
class RemoteBoard final : public JobSupply {
 public:
  explicit RemoteBoard(Mpi& mpi) : mpi_(mpi) {}

  std::optional<Index> take(int slot) override;
  void hand_in(Index job, JobReport report) override;
  void stop() override { stopped_ = true; }

  /// A rank's last word, with its jobs that have gone stale since they ended.
  void sign_off(const std::map<Index, std::string>& stale);

 private:
  Mpi& mpi_;
  std::atomic<bool> stopped_ = false;
};

/// On rank 0, answers the others until all have signed off. Returns their stale jobs.
std::map<Index, std::string> serve_ranks(Mpi& mpi, JobBoard& board);

}  // namespace etendue::batch
