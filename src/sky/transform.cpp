#include "sky/transform.hpp"

#include <fmt/format.h>
#include <pthread.h>
#include <wcslib/dis.h>
#include <wcslib/wcs.h>
#include <wcslib/wcsfix.h>
#include <wcslib/wcshdr.h>
#include <wcslib/wcsunits.h>

#include <array>
#include <cmath>
#include <vector>

#include "core/text.hpp"
#include "etendue/error.hpp"

namespace etendue::sky {
namespace {

constexpr int kAllUnitAliases = 7;  // S, H and D are seconds, hours and days.
constexpr std::size_t kBatch = 1024;

// wcslib's parsers of headers and units keep global state in some builds. A child of `fork` must
// not inherit the lock from a thread that it lacks.
std::mutex& parser_mutex() {
  static std::mutex mutex;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return mutex;
}

void require_success(int status, const char* const* messages) {
  if (status <= 0) return;
  throw DataError(fmt::format("the WCS cannot be used: {}", lower_case(messages[status])));
}

}  // namespace

void Transform::Free::operator()(wcsprm* wcs) const {
  int count = 1;
  wcsvfree(&count, &wcs);
}

Transform::Transform(const WcsCards& cards, std::string_view spectral_type) {
  std::string text = cards.joined();
  const std::lock_guard lock(parser_mutex());
  int rejected = 0;
  int count = 0;
  wcsprm* found = nullptr;
  const int status = wcspih(text.data(), static_cast<int>(text.size() / 80), WCSHDR_all, 0,
                            &rejected, &count, &found);
  if (status != 0 || count != 1 || found->naxis != cards.axes) {
    wcsvfree(&count, &found);
    throw DataError("the WCS cannot be used: its cards contradict each other");
  }
  wcs_.reset(found);
  cdfix(found);
  unitfix(kAllUnitAliases, found);
  spcfix(found);
  celfix(found);
  require_success(wcsset(found), wcs_errmsg);
  if (spectral_type.empty()) return;
  std::string type = fmt::format("{}-???", spectral_type);
  int axis = 0;
  require_success(wcssptr(found, &axis, type.data()), wcs_errmsg);
  require_success(wcsset(found), wcs_errmsg);
}

std::unique_lock<std::mutex> Transform::lock_if_distorted() const {
  const bool distorted = wcs_->lin.dispre != nullptr || wcs_->lin.disseq != nullptr;
  return distorted ? std::unique_lock(distortion_scratch_) : std::unique_lock<std::mutex>();
}

void Transform::to_world(std::span<double> positions) const {
  const auto lock = lock_if_distorted();
  const auto axes = static_cast<std::size_t>(wcs_->naxis);
  const std::size_t most = std::min(positions.size(), kBatch);
  std::vector<double> scratch(4 * most);
  std::vector<int> failed(most);
  for (std::size_t start = 0; start < positions.size(); start += most) {
    const std::span part = positions.subspan(start, std::min(most, positions.size() - start));
    // FITS counts pixels from 1.
    std::ranges::transform(part, scratch.begin(), [](double pixel) { return pixel + 1; });
    const int status =
        wcsp2s(wcs_.get(), static_cast<int>(part.size() / axes), wcs_->naxis, scratch.data(),
               &scratch[most], &scratch[2 * most], &scratch[3 * most], part.data(), failed.data());
    for (std::size_t i = 0; i < part.size(); ++i) {
      if (status != 0 && (status != WCSERR_BAD_PIX || failed[i / axes] != 0)) part[i] = NAN;
    }
  }
}

// One at a time: where a distortion cannot be inverted, wcslib gives up on the rest of a batch.
void Transform::to_pixels(std::span<double> positions) const {
  const auto lock = lock_if_distorted();
  const auto axes = static_cast<std::size_t>(wcs_->naxis);
  for (std::size_t start = 0; start < positions.size(); start += axes) {
    const std::span position = positions.subspan(start, axes);
    std::array<double, 2> plane{};
    std::array<double, 2> pixel{};
    double phi = 0;
    double theta = 0;
    int failed = 0;
    const bool found = std::isfinite(position.front() + position.back()) &&
                       wcss2p(wcs_.get(), 1, wcs_->naxis, position.data(), &phi, &theta,
                              plane.data(), pixel.data(), &failed) == 0;
    for (std::size_t i = 0; i < axes; ++i) position[i] = found ? pixel.at(i) - 1 : NAN;
  }
}

void Transform::distort(std::span<double> pixel) const {
  if (!wcs_->lin.dispre) return;
  const auto lock = lock_if_distorted();
  std::array<double, 2> from{};
  std::ranges::transform(pixel, from.begin(), [](double each) { return each + 1; });
  const bool found = disp2x(wcs_->lin.dispre, from.data(), pixel.data()) == 0;
  for (double& each : pixel) each = found ? each - 1 : NAN;
}

std::string Transform::type(int axis) const {
  return std::string(trim(wcs_->ctype[axis]));
}

std::string Transform::unit(int axis) const {
  return std::string(trim(wcs_->cunit[axis]));
}

double Transform::reference_pixel(int axis) const {
  return wcs_->crpix[axis] - 1;
}

std::string Transform::rest_frame() const {
  return upper_case(trim(wcs_->specsys));
}

std::optional<double> unit_ratio(const std::string& from, const std::string& to) {
  if (from == to) return 1;
  const std::lock_guard lock(parser_mutex());
  double scale = 0;
  double offset = 0;
  double power = 0;
  const bool related = wcsunits(from.c_str(), to.c_str(), &scale, &offset, &power) == 0;
  return related && offset == 0 && power == 1 ? std::optional(scale) : std::nullopt;
}

std::string rest_frame_of_velref(int velref) {
  std::array<char, 9> type{};
  std::array<char, 9> frame{};
  spcaips("FREQ    ", velref, type.data(), frame.data());
  return frame.data();
}

}  // namespace etendue::sky
