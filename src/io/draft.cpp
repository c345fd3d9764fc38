#include "io/draft.hpp"

#include <algorithm>
#include <system_error>

#include "core/output_ledger.hpp"
#include "core/platform.hpp"
#include "io/pending_file.hpp"

namespace etendue::io {

Draft::Draft(const fs::path& path, IfExists if_exists)
    : ledger_(OutputLedger::current()),
      pending_(std::make_unique<PendingFile>(
          path, ledger_ ? ledger_->admit(path, if_exists) : if_exists)) {}

Draft::~Draft() = default;

const File& Draft::file() const {
  return pending_->file();
}

const fs::path& Draft::temporary_path() {
  return pending_->hidden_path();
}

std::unique_ptr<File> Draft::make_spool() const {
  return create_unlinked(pending_->path().parent_path(), pending_->path());
}

void Draft::expect(Index offset, Index bytes) {
  constexpr Index kWorthAThread = 128 << 20;
  constexpr Index kStep = 8 << 20;  // Writers wait for so much at most.
  if (bytes < kWorthAThread) return;
  const auto set_aside = [=, descriptor = file().descriptor()](const std::stop_token& stop) {
    for (Index done = 0; done < bytes && !stop.stop_requested(); done += kStep) {
      if (!platform::set_aside(descriptor, offset + done, std::min(kStep, bytes - done))) return;
    }
  };
  try {
    setting_aside_.emplace_back(set_aside);
  } catch (const std::system_error&) {
    // At the system's limit on threads, the writers find the room.
  }
}

void Draft::commit() {
  setting_aside_.clear();
  if (ledger_) return ledger_->stage(std::move(pending_));
  pending_->prepare();
  PendingFile::publish({&pending_, 1});
}

}  // namespace etendue::io
