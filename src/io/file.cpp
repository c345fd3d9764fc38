#include "io/file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <system_error>
#include <utility>

#include "core/output_ledger.hpp"

namespace etendue::io {
namespace {

FileError system_error(std::string_view action, const fs::path& path) {
  return file_error(action, path, std::generic_category().message(errno));
}

FileError already_exists(const fs::path& path) {
  return FileError{fmt::format("{} already exists: use --force to replace it", path.string())};
}

fs::path hidden_beside(const fs::path& path) {
  std::random_device random;
  return path.parent_path() / fmt::format(".etendue-{:08x}{:08x}.part", random(), random());
}

std::unique_ptr<File> create(const fs::path& path, const fs::path& name, mode_t mode = 0666) {
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) throw system_error("write", name);
  return std::make_unique<File>(descriptor, name);
}

// Null where the disk has no such files, as on NFS, or they could not be given a name later.
std::unique_ptr<File> create_nameless(const fs::path& name) {
  const fs::path folder = name.has_parent_path() ? name.parent_path() : ".";
  const int descriptor = ::open(folder.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, 0666);
  if (descriptor < 0) return nullptr;
  auto file = std::make_unique<File>(descriptor, name);
  return ::access(file->reopening_path().c_str(), F_OK) == 0 ? std::move(file) : nullptr;
}

}  // namespace

FileError file_error(std::string_view action, const fs::path& path, std::string_view cause) {
  return FileError{fmt::format("cannot {} {}: {}", action, path.string(), cause)};
}

File::File(const fs::path& path)
    : File(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), path) {
  struct stat status {};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) throw system_error("read", path);
  if (!S_ISREG(status.st_mode)) {
    throw file_error("read", path,
                     S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a plain file");
  }
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

Index File::size() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) throw system_error("read", name_);
  return status.st_size;
}

void File::read(Index offset, void* to, Index bytes) const {
  for (Index done = 0; done < bytes;) {
    const Index count =
        pread(descriptor_, static_cast<char*>(to) + done, bytes - done, offset + done);
    if (count == 0) throw file_error("read", name_, "the file is truncated");
    if (count < 0 && errno != EINTR) throw system_error("read", name_);
    if (count > 0) done += count;
  }
}

bool File::has_at(Index offset, std::string_view bytes) const {
  if (size() - offset < std::ssize(bytes)) return false;
  std::string found(bytes.size(), '\0');
  read(offset, found.data(), std::ssize(found));
  return found == bytes;
}

void File::write(Index offset, const void* from, Index bytes) const {
  for (Index done = 0; done < bytes;) {
    const Index count =
        pwrite(descriptor_, static_cast<const char*>(from) + done, bytes - done, offset + done);
    if (count < 0 && errno != EINTR) throw system_error("write", name_);
    if (count > 0) done += count;
  }
}

void File::resize(Index bytes) const {
  if (ftruncate(descriptor_, bytes) != 0) throw system_error("write", name_);
}

void File::reserve(Index offset, Index bytes) const {
  errno = posix_fallocate(descriptor_, offset, bytes);
  if (errno != 0) throw system_error("write", name_);
}

fs::path File::reopening_path() const {
  return fmt::format("/proc/self/fd/{}", descriptor_);
}

void File::close() {
  if (::close(std::exchange(descriptor_, -1)) != 0) throw system_error("write", name_);
}

std::unique_ptr<File> make_scratch(const fs::path& name) {
  const char* chosen = std::getenv("TMPDIR");
  const fs::path folder = chosen && *chosen ? chosen : "/tmp";
  const fs::path path = hidden_beside(folder / "");
  auto scratch =
      create(path, fmt::format("a copy of {} in {}", name.string(), folder.string()), 0600);
  ::unlink(path.c_str());
  return scratch;
}

void copy_contents(const File& from, const File& to, Index offset) {
  Image<std::byte> chunk(1 << 20, 1);
  const Index size = from.size();
  for (Index done = 0; done < size; done += chunk.size()) {
    const Index count = std::min(chunk.size(), size - done);
    from.read(done, chunk.data(), count);
    to.write(offset + done, chunk.data(), count);
  }
}

Draft::Draft(const fs::path& path, IfExists if_exists)
    : path_(path),
      if_exists_(OutputLedger::policy(path, if_exists)),
      ledger_(OutputLedger::current()) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error == std::errc::filename_too_long) throw file_error("write", path, error.message());
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    throw file_error("write", path, "it is not a plain file");
  }
  if (if_exists_ == IfExists::fail && fs::is_regular_file(status)) throw already_exists(path);
  file_ = create_nameless(path);
  if (file_) return;
  temporary_ = hidden_beside(path);
  file_ = create(temporary_, path);
}

Draft::~Draft() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

std::unique_ptr<File> Draft::make_spool() const {
  const fs::path path = hidden_beside(path_);
  auto spool = create(path, path_);
  ::unlink(path.c_str());
  return spool;
}

const fs::path& Draft::temporary_path() {
  if (!temporary_.empty()) return temporary_;
  const fs::path hidden = hidden_beside(path_);
  if (linkat(AT_FDCWD, file_->reopening_path().c_str(), AT_FDCWD, hidden.c_str(),
             AT_SYMLINK_FOLLOW) != 0) {
    throw system_error("write", path_);
  }
  return temporary_ = hidden;
}

void Draft::commit() {
  temporary_path();
  file_->close();
  if (ledger_) {
    struct stat status {};
    if (stat(temporary_.c_str(), &status) != 0) throw system_error("write", path_);
    ledger_->enter(path_, status);
  }
  if (if_exists_ == IfExists::fail) {
    // Unlike rename, link refuses a file that has appeared meanwhile. Not every disk has links.
    if (::link(temporary_.c_str(), path_.c_str()) == 0) {
      ::unlink(std::exchange(temporary_, {}).c_str());
      return;
    }
    if (errno == EEXIST || ::access(path_.c_str(), F_OK) == 0) throw already_exists(path_);
  }
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) throw system_error("write", path_);
  temporary_.clear();
}

}  // namespace etendue::io
