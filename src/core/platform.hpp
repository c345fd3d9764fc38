// Every call that only Linux or glibc has. A port to another system starts here and in
// control_groups.hpp.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "core/file.hpp"

namespace etendue::platform {

/// The numbers of the processors that this process may run on; none if that is unknown.
std::vector<int> allowed_cores();

fs::path own_program();

/// The same for all processes that can see each other's ids; empty if that is unknown.
std::string process_domain();

/// Gives the heap's free blocks back to the system.
void trim_heap();

void prefer_huge_pages(void* start, Index bytes);

/// A descriptor of a new file in `folder` that has no name yet, or -1 if the disk has no such
/// files.
int open_nameless(const fs::path& folder, mode_t mode);

/// Has the disk find room for these bytes of a file, if it can do so without writing them.
bool set_aside(int descriptor, Index offset, Index bytes);

/// Has the disk begin on what was written, without waiting for it.
void start_writing_out(int descriptor);

fs::path path_of_descriptor(int descriptor);

/// Access control lists. `copy_access_list` is false if `from` has one that `to` would not take.
void remove_access_list(int descriptor);
bool copy_access_list(const fs::path& from, int to);

enum class Writers { none, some, unknown };

/// Whether any process of this machine has the file open for writing.
Writers writers_of(const fs::path& path);

/// What this machine does to the files of one folder.
class FolderEvents {
 public:
  enum class Kind { none, created, written, closed, moved_in, overflow };

  struct Event {
    Kind kind;
    std::string name;  ///< Empty for an overflow, which means that events were lost.
  };

  explicit FolderEvents(const fs::path& folder);

  /// Whether the folder is on a network disk, which other machines may write to.
  bool remote() const { return remote_; }

  void wait(int milliseconds) const;
  std::vector<Event> take() const;

 private:
  File queue_;
  bool remote_ = false;
};

}  // namespace etendue::platform
