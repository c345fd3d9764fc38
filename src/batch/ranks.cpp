#include "batch/ranks.hpp"
#include "core/platform.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <array>
#include <deque>
#include <thread>

namespace etendue::batch {
namespace {

// Tags. A slot is answered under kFirstSlotTag plus its number.
constexpr int kMeetingTag = 0;
constexpr int kBoardTag = 1;
constexpr int kFirstSlotTag = 2;

constexpr Index kNoJob = -1;

void pause_between_polls() {
  jobs::throw_if_interrupted();
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

std::string await_message(Mpi& mpi, int from, int tag) {
  for (;; pause_between_polls()) {
    if (auto message = mpi.poll(from, tag)) return std::move(*message);
  }
}

jobs::Json own_whereabouts(const std::string& list) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return {{"node", host.data()},
          {"cores", fmt::format("{} {}", host.data(), fmt::join(platform::allowed_cores(), ","))},
          {"list", std::hash<std::string>{}(list)}};
}

// Returns rank 0's own where, as the others get theirs: rank on node, ranks on node and on cores.
jobs::Json place_ranks(Mpi& mpi, const jobs::Json& own, const std::string& text) {
  std::vector<jobs::Json> ranks = {own};
  for (int rank = 1; rank < mpi.size(); ++rank) {
    ranks.push_back(jobs::Json::parse(await_message(mpi, rank, kMeetingTag)));
    if (ranks.back()["list"] == own["list"]) continue;
    throw ArgumentError("the ranks were given different job lists, but they share one");
  }
  std::map<std::string, int> counts;
  for (const jobs::Json& rank : ranks) {
    for (const char* key : {"node", "cores"}) ++counts[rank.value(key, "")];
  }
  jobs::Json where;
  std::map<std::string, int> unseated = counts;
  for (int rank = mpi.size() - 1; rank >= 0; --rank) {
    const std::string node = ranks[rank].value("node", "");
    where = {--unseated[node], counts[node], counts[ranks[rank].value("cores", "")]};
    if (rank == 0) break;
    mpi.send(rank, kMeetingTag, where.dump());
    mpi.send(rank, kMeetingTag, text);
  }
  return where;
}

}  // namespace

RankPlace meet_ranks(Mpi& mpi, const std::string& list, std::string& text) {
  jobs::Json where;
  if (mpi.rank() == 0) {
    where = place_ranks(mpi, own_whereabouts(list), text);
  } else {
    mpi.send(0, kMeetingTag, jobs::text_of(own_whereabouts(list)));
    where = jobs::Json::parse(await_message(mpi, 0, kMeetingTag));
    text = await_message(mpi, 0, kMeetingTag);
  }
  return {mpi.rank(), mpi.size(), where[0], where[1], where[2]};
}

std::optional<Index> RemoteBoard::take(int slot) {
  mpi_.send(0, kBoardTag, jobs::text_of({{"rank", mpi_.rank()}, {"slot", slot}}));
  for (; !stopped_; pause_between_polls()) {
    const auto answer = mpi_.poll(0, kFirstSlotTag + slot);
    if (!answer) continue;
    const Index job = std::stoll(*answer);
    return job == kNoJob ? std::nullopt : std::optional(job);
  }
  return std::nullopt;
}

void RemoteBoard::hand_in(Index job, JobReport report) {
  mpi_.send(0, kBoardTag, jobs::text_of({{"job", job}, {"report", std::move(report)}}));
}

void RemoteBoard::sign_off(const std::map<Index, std::string>& stale) {
  mpi_.send(0, kBoardTag, jobs::text_of({{"stale", stale}}));
}

std::map<Index, std::string> serve_ranks(Mpi& mpi, JobBoard& board) {
  std::map<Index, std::string> stale;
  std::deque<jobs::Json> waiting;
  for (int present = mpi.size() - 1; present > 0; pause_between_polls()) {
    while (const auto text = mpi.poll(Mpi::kAnyRank, kBoardTag)) {
      const jobs::Json message = jobs::Json::parse(*text);
      if (message.contains("job")) {
        board.hand_in(message["job"], message["report"]);
      } else if (message.contains("slot")) {
        waiting.push_back(message);
      } else {
        stale.merge(message["stale"].get<std::map<Index, std::string>>());
        --present;
      }
    }
    for (; !waiting.empty(); waiting.pop_front()) {
      const std::optional<Index> job = board.take_if_ready();
      if (!job && !board.ended()) break;
      mpi.send(waiting.front()["rank"], kFirstSlotTag + waiting.front().value("slot", 0),
               std::to_string(job.value_or(kNoJob)));
    }
  }
  return stale;
}

}  // namespace etendue::batch
