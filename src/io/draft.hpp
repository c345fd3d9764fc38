// An output while it is being written.
#pragma once

#include <thread>
#include <vector>

#include "core/file.hpp"
#include "etendue/io.hpp"

namespace etendue {
class OutputLedger;
}

namespace etendue::io {

class PendingFile;

/// An output that has no name yet or, if need be, a hidden one beside its final one. It is
/// removed unless committed.
class Draft {
 public:
  /// Fails at once if `path` exists and may not be replaced.
  Draft(const fs::path& path, IfExists if_exists);
  ~Draft();

  const File& file() const;

  /// For libraries that want to open the file themselves. A file with a name outlives a SIGKILL.
  const fs::path& temporary_path();

  /// A nameless scratch file on the same disk.
  std::unique_ptr<File> make_spool() const;

  /// These bytes will be written. A RAM disk, which takes one writer at a time, then finds its
  /// pages while the result is still being worked out.
  void expect(Index offset, Index bytes);

  /// Gives it its name or, if this thread had a ledger when it began, hands it to that.
  void commit();

 private:
  OutputLedger* ledger_;
  std::unique_ptr<PendingFile> pending_;
  std::vector<std::jthread> setting_aside_;
};

}  // namespace etendue::io
