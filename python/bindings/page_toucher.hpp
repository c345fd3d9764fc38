// Faulting in a result's memory before it is needed.
#pragma once

#include <span>
#include <system_error>
#include <thread>
#include <vector>

namespace etendue::python {

/// While it lives, a thread of its own writes to each page of some uninitialised arrays. The system
/// clears a page at its first use, which otherwise takes longer than a GPU needs to fill it.
class PageToucher {
 public:
  explicit PageToucher(const std::vector<std::span<std::byte>>& arrays) {
    if (arrays.empty()) return;
    const auto touch = [arrays](const std::stop_token& stop) {
      constexpr std::size_t kPage = 4096;
      for (const std::span<std::byte> array : arrays) {
        for (std::size_t at = 0; at < array.size() && !stop.stop_requested(); at += kPage) {
          array[at] = {};
        }
      }
    };
    try {
      thread_ = std::jthread(touch);
    } catch (const std::system_error&) {
      // At the system's limit on threads, the pages wait for their first real use.
    }
  }

 private:
  std::jthread thread_;
};

}  // namespace etendue::python
