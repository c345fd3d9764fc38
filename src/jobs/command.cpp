#include "jobs/command.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/cancellation.hpp"

namespace etendue::jobs {
namespace {

class TableVisitor final : public Arguments {
 public:
  explicit TableVisitor(const std::function<void(const Parameters&)>& visit) : visit_(visit) {}

  void parameters(const Parameters& table) override { visit_(table); }

 private:
  const std::function<void(const Parameters&)>& visit_;
};

}  // namespace

void for_each_table(Command& command, const std::function<void(const Parameters&)>& visit) {
  TableVisitor visitor(visit);
  command.declare(visitor);
}

std::string text_of(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Outcome run_command(Command& command, Session& session) {
  const OutputLedger::Use staging(&session.files());
  const Cancellation polling([&] { session.poll(); });
  Outcome outcome = command.run(session);
  session.finish(outcome.failed);
  if (!outcome.summary.is_null() && !session.warnings().empty()) {
    outcome.summary["warnings"] = session.warnings();
  }
  return outcome;
}

std::vector<CommandEntry>& command_entries() {
  static std::vector<CommandEntry> entries;
  return entries;
}

const CommandEntry& job_called(std::string_view name) {
  std::vector<std::string> names;
  for (const CommandEntry& entry : command_entries()) {
    if (entry.name == name) return entry;
    names.push_back(entry.name);
  }
  std::ranges::sort(names);
  throw ArgumentError(
      fmt::format("'{}' is not a command: choose one of {}", name, fmt::join(names, ", ")));
}

}  // namespace etendue::jobs
