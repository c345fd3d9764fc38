// Lets a batch learn which files a job writes, and lets the job replace what it wrote before.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <utility>

#include "etendue/io.hpp"

namespace etendue {

/// Its functions may be called from several threads at once.
class OutputLedger {
 public:
  virtual ~OutputLedger() = default;

  /// Whether `path` holds an earlier result that may be replaced without --force.
  virtual bool may_replace(const std::filesystem::path& path) const = 0;

  /// Called when an output is whole, just before it takes its name. An exception stops that.
  virtual void enter(const std::filesystem::path& path, const struct stat& draft) = 0;

  /// This thread's ledger, or null. The tasks of a `Job` have that of the thread that began them.
  static OutputLedger* current() { return slot(); }

  /// What is to become of a file at `path`, given what the user `asked`.
  static IfExists policy(const std::filesystem::path& path, IfExists asked) {
    return current() && current()->may_replace(path) ? IfExists::replace : asked;
  }

  /// Makes a ledger this thread's for a while.
  class Use {
   public:
    explicit Use(OutputLedger* ledger) : before_(std::exchange(slot(), ledger)) {}
    ~Use() { slot() = before_; }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;

   private:
    OutputLedger* before_;
  };

 private:
  static OutputLedger*& slot();
};

}  // namespace etendue
