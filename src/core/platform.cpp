#include "core/platform.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>

namespace etendue::platform {
namespace {

constexpr const char* kAccessList = "system.posix_acl_access";

}  // namespace

std::vector<int> allowed_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return {};
  std::vector<int> cores;
  const int count = CPU_COUNT(&allowed);
  for (int core = 0; std::ssize(cores) < count; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

fs::path own_program() {
  return fs::read_symlink("/proc/self/exe");
}

std::string process_domain() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code ignored;
  return boot.empty() ? boot : boot + fs::read_symlink("/proc/self/ns/pid", ignored).string();
}

void trim_heap() {
  malloc_trim(0);
}

void prefer_huge_pages(void* start, Index bytes) {
  madvise(start, bytes, MADV_HUGEPAGE);
}

int open_nameless(const fs::path& folder, mode_t mode) {
  return ::open(folder.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
}

bool set_aside(int descriptor, Index offset, Index bytes) {
  return fallocate(descriptor, FALLOC_FL_KEEP_SIZE, offset, bytes) == 0;
}

void start_writing_out(int descriptor) {
  sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
}

fs::path path_of_descriptor(int descriptor) {
  return "/proc/self/fd/" + std::to_string(descriptor);
}

void remove_access_list(int descriptor) {
  fremovexattr(descriptor, kAccessList);
}

bool copy_access_list(const fs::path& from, int to) {
  std::string list(XATTR_SIZE_MAX, '\0');
  const Index size = getxattr(from.c_str(), kAccessList, list.data(), list.size());
  return size <= 0 || fsetxattr(to, kAccessList, list.data(), size, 0) == 0;
}

// The system grants a read lease only on a file that no process has open for writing, and only to
// its owner.
Writers writers_of(const fs::path& path) {
  const File file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), path);
  fcntl(file.descriptor(), F_SETSIG, SIGURG);  // A writer's arrival must not end this process.
  if (fcntl(file.descriptor(), F_SETLEASE, F_RDLCK) == 0) return Writers::none;
  return errno == EAGAIN ? Writers::some : Writers::unknown;
}

FolderEvents::FolderEvents(const fs::path& folder)
    : queue_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC), folder) {
  constexpr std::uint32_t kEvents = IN_CREATE | IN_MODIFY | IN_CLOSE_WRITE | IN_MOVED_TO;
  // NFS, CIFS and SMB2. The headers of Linux 4.18 name only the first.
  constexpr std::array<std::uint32_t, 3> kNetworkDisks = {0x6969, 0xff534d42, 0xfe534d42};
  struct statfs disk {};
  if (queue_.descriptor() < 0 ||
      inotify_add_watch(queue_.descriptor(), folder.c_str(), kEvents | IN_ONLYDIR) < 0 ||
      statfs(folder.c_str(), &disk) != 0) {
    throw system_error("watch", folder);
  }
  remote_ = std::ranges::count(kNetworkDisks, static_cast<std::uint32_t>(disk.f_type)) > 0;
}

void FolderEvents::wait(int milliseconds) const {
  pollfd request{queue_.descriptor(), POLLIN, 0};
  ::poll(&request, 1, milliseconds);
}

std::vector<FolderEvents::Event> FolderEvents::take() const {
  std::vector<Event> events;
  std::array<char, 1 << 16> buffer{};
  for (Index size = 0; (size = ::read(queue_.descriptor(), buffer.data(), buffer.size())) > 0;) {
    inotify_event event{};
    for (Index at = 0; at < size; at += Index{sizeof event} + event.len) {
      std::memcpy(&event, &buffer.at(at), sizeof event);
      const auto has = [mask = event.mask](std::uint32_t bit) { return (mask & bit) != 0; };
      if (has(IN_Q_OVERFLOW)) events.push_back({Kind::overflow, {}});
      if (event.len == 0) continue;
      const Kind kind = has(IN_CLOSE_WRITE) ? Kind::closed
                        : has(IN_MOVED_TO)  ? Kind::moved_in
                        : has(IN_MODIFY)    ? Kind::written
                                            : Kind::created;
      events.push_back({kind, &buffer.at(at + sizeof event)});
    }
  }
  return events;
}

}  // namespace etendue::platform
