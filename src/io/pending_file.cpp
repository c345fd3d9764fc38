#include "io/pending_file.hpp"
#include "core/platform.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <random>
#include <utility>

namespace etendue::io {
namespace {

constexpr mode_t kOwnerOnly = 0600;
constexpr mode_t kAsUmaskAllows = 0666;

// The same for all processes that can see each other's ids.
const std::string& draft_prefix() {
  static const std::string prefix = [] {
    const std::string domain = platform::process_domain();
    const std::size_t machine =
        domain.empty() ? std::random_device()() : std::hash<std::string>{}(domain);
    return fmt::format(".etendue-{:x}-", machine);
  }();
  return prefix;
}

fs::path hidden_in(const fs::path& folder) {
  std::random_device random;
  return folder /
         fmt::format("{}{}-{:08x}{:08x}.part", draft_prefix(), getpid(), random(), random());
}

std::unique_ptr<File> create_new(const fs::path& path, const fs::path& name, mode_t mode) {
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) throw system_error("write", name);
  return std::make_unique<File>(descriptor, name);
}

// Null where the disk has no such files, as on NFS, or they could not be given a name later.
std::unique_ptr<File> create_nameless(const fs::path& name, mode_t mode) {
  const fs::path folder = name.has_parent_path() ? name.parent_path() : ".";
  const int descriptor = platform::open_nameless(folder, mode);
  if (descriptor < 0) return nullptr;
  auto file = std::make_unique<File>(descriptor, name);
  return ::access(file->reopening_path().c_str(), F_OK) == 0 ? std::move(file) : nullptr;
}

// As far as the disk and this user's rights allow. What fails leaves the file less readable.
void copy_permissions(const fs::path& from, const struct stat& status, int to) {
  mode_t mode = status.st_mode & ACCESSPERMS;
  platform::remove_access_list(to);  // The folder's default.
  if (fchown(to, status.st_uid, status.st_gid) == 0 || fchown(to, -1, status.st_gid) == 0) {
    if (!platform::copy_access_list(from, to)) mode &= ~S_IRWXG;
  } else {
    mode &= ~S_IRWXG | (mode & S_IRWXO) << 3;  // Another group gets no more than anyone does.
  }
  fchmod(to, mode);
}

}  // namespace

FileError already_exists(const fs::path& path) {
  return FileError{fmt::format("{} already exists: use --force to replace it", path.string())};
}

std::optional<struct stat> status_of(const fs::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

PendingFile::PendingFile(fs::path path, IfExists if_exists)
    : path_(std::move(path)), if_exists_(if_exists), replaced_(status_of(path_)) {
  if (!replaced_ && errno == ENAMETOOLONG) throw system_error("write", path_);
  if (replaced_ && !S_ISREG(replaced_->st_mode)) {
    throw file_error("write", path_, "it is not a plain file");
  }
  if (replaced_ && if_exists_ == IfExists::fail) throw already_exists(path_);
  const mode_t mode = replaced_ ? kOwnerOnly : kAsUmaskAllows;
  file_ = create_nameless(path_, mode);
  if (file_) return;
  hidden_ = hidden_in(path_.parent_path());
  file_ = create_new(hidden_, path_, mode);
}

PendingFile::~PendingFile() {
  if (!hidden_.empty()) ::unlink(hidden_.c_str());
}

const fs::path& PendingFile::hidden_path() {
  if (!hidden_.empty()) return hidden_;
  const fs::path hidden = hidden_in(path_.parent_path());
  if (linkat(AT_FDCWD, file_->reopening_path().c_str(), AT_FDCWD, hidden.c_str(),
             AT_SYMLINK_FOLLOW) != 0) {
    throw system_error("write", path_);
  }
  return hidden_ = hidden;
}

void PendingFile::close() {
  if (!file_) return;
  hidden_path();
  // The disk can start while the run goes on.
  if (replaced_) platform::start_writing_out(file_->descriptor());
  std::exchange(file_, nullptr)->close();
}

struct stat PendingFile::prepare() {
  if (const auto found = status_of(path_)) {
    if (!S_ISREG(found->st_mode)) throw file_error("write", path_, "it is not a plain file");
    if (if_exists_ == IfExists::fail) throw already_exists(path_);
    replaced_ = found;
  }
  if (replaced_) {
    if (!file_) file_ = std::make_unique<File>(::open(hidden_.c_str(), O_RDWR | O_CLOEXEC), path_);
    if (file_->descriptor() < 0) throw system_error("write", path_);
    file_->sync();
    copy_permissions(path_, *replaced_, file_->descriptor());
  }
  close();
  const auto status = status_of(hidden_);
  if (!status) throw system_error("write", path_);
  return *status;
}

void PendingFile::take_name(bool keep_earlier) {
  if (if_exists_ == IfExists::fail) {
    // Unlike rename, link refuses a file that has appeared meanwhile. Not every disk has links.
    if (::link(hidden_.c_str(), path_.c_str()) == 0) {
      named_ = true;
      ::unlink(std::exchange(hidden_, {}).c_str());
      return;
    }
    if (errno == EEXIST || ::access(path_.c_str(), F_OK) == 0) throw already_exists(path_);
  } else if (keep_earlier && replaced_) {
    const fs::path kept = hidden_in(path_.parent_path());
    if (::link(path_.c_str(), kept.c_str()) == 0 || std::rename(path_.c_str(), kept.c_str()) == 0) {
      earlier_ = kept;
    } else if (errno != ENOENT) {
      throw system_error("write", path_);
    }
  }
  if (std::rename(hidden_.c_str(), path_.c_str()) != 0) throw system_error("write", path_);
  named_ = true;
  hidden_.clear();
}

void PendingFile::give_name_back() {
  if (earlier_.empty()) {
    if (named_) ::unlink(path_.c_str());
  } else if (std::rename(earlier_.c_str(), path_.c_str()) == 0) {
    ::unlink(earlier_.c_str());  // Renaming one link of a file onto another leaves both.
  }
}

void PendingFile::publish(std::span<const std::unique_ptr<PendingFile>> files) {
  try {
    for (const auto& file : files) file->take_name(file != files.back());
  } catch (...) {
    for (const auto& file : files) file->give_name_back();
    throw;
  }
  for (const auto& file : files) {
    if (!file->earlier_.empty()) ::unlink(file->earlier_.c_str());
  }
}

void remove_abandoned_drafts(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(draft_prefix()) || !name.ends_with(".part")) continue;
    const auto process = static_cast<pid_t>(std::strtol(&name[draft_prefix().size()], nullptr, 10));
    if (process > 0 && kill(process, 0) != 0 && errno == ESRCH) ::unlink(entry.path().c_str());
  }
}

}  // namespace etendue::io
