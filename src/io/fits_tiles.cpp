#include "io/fits_tiles.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/math.hpp"
#include "io/card.hpp"

namespace etendue::io {
namespace {

int cfitsio_type(PixelType type) {
  static constexpr std::array kCodes = {TBYTE, TSBYTE,     TUSHORT,   TSHORT, TUINT,
                                        TINT,  TULONGLONG, TLONGLONG, TFLOAT, TDOUBLE};
  return kCodes.at(static_cast<std::size_t>(type));
}

std::unique_lock<std::mutex> lock_unless_reentrant() {
  static std::mutex mutex;
  return fits_is_reentrant() ? std::unique_lock<std::mutex>() : std::unique_lock(mutex);
}

bool is_quantised(const Header& header) {
  return header.contains("ZSCALE") ||
         std::any_of(header.cards().begin(), header.cards().end(), [](const std::string& card) {
           return card.starts_with("TTYPE") &&
                  value_of(card).value_or(CardValue{}).text == "ZSCALE";
         });
}

}  // namespace

FitsTiles::FitsTiles(const File& contents, fs::path name, int hdu, const Header& header, Axes axes,
                     PixelType stored)
    : contents_(contents),
      name_(std::move(name)),
      hdu_(hdu),
      axes_(std::move(axes)),
      stored_(stored),
      plane_height_(axes_.size() > 1 ? axes_[axes_.size() - 2] : 1),
      quantised_(is_float(stored) && is_quantised(header)) {
  const auto tile_height = static_cast<Index>(
      std::clamp(header.number("ZTILE2").value_or(1), 1.0, static_cast<double>(plane_height_)));
  band_height_ = round_up(ceil_div(1 << 15, axes_.back()), tile_height);
  if (tile_height * axes_.back() * size_of(stored) > kMaxBlockBytes) {
    throw file_error("read", name_, "a row of tiles is over the limit of 512 MiB");
  }
  if (stored == PixelType::int64 || axes_.size() > 5) {
    throw file_error("read", name_,
                     "cfitsio cannot decode tiles of 64-bit integers, or of over five axes");
  }
  const auto lock = lock_unless_reentrant();
  handle();
}

void FitsTiles::Close::operator()(fitsfile* fits) const {
  const auto lock = lock_unless_reentrant();
  int status = 0;
  fits_close_file(fits, &status);
}

void FitsTiles::check(int status) const {
  if (status == 0) return;
  fits_clear_errmsg();
  std::array<char, FLEN_STATUS> text{};
  fits_get_errstatus(status, text.data());
  throw file_error("read", name_, fmt::format("its tiles cannot be decoded ({})", text.data()));
}

fitsfile* FitsTiles::handle() const {
  const std::lock_guard lock(mutex_);
  auto& mine = handles_[std::this_thread::get_id()];
  if (mine) return mine.get();
  fitsfile* fits = nullptr;
  int status = 0;
  // Not by the file's own name, to parts of which cfitsio might give a meaning.
  fits_open_diskfile(&fits, contents_.reopening_path().c_str(), READONLY, &status);
  check(status);
  fits_movabs_hdu(fits, hdu_ + 1, nullptr, &status);
  fits_set_bscale(fits, 1, 0, &status);
  if (status != 0) fits_close_file(fits, &status);
  check(status);
  mine.reset(fits);
  return fits;
}

void FitsTiles::read(Index plane, Index top, AnyView rows) const {
  for_each_band(top, rows, band_height_, [&](Index band, Index row, AnyView part) {
    cache_.read(plane * plane_height_ + band, row, part,
                [&] { return decode(plane, band * band_height_); });
  });
}

Band FitsTiles::decode(Index plane, Index top) const {
  const AnyImage rows(stored_, axes_.back(), std::min(band_height_, plane_height_ - top));
  // Corners count from 1, and have the fastest axis first.
  std::vector<long> first = {1, top + 1};
  std::vector<long> last = {axes_.back(), top + rows.view().height};
  for (Index i = std::ssize(axes_) - 3; i >= 0; plane /= axes_[i--]) {
    first.push_back(plane % axes_[i] + 1);
    last.push_back(first.back());
  }
  std::vector<long> steps(first.size(), 1);
  // On floats stored exactly, a null value would turn infinities to NaN and denormals to zero.
  float nan32 = std::nanf("");
  double nan64 = std::nan("");
  void* nan = stored_ == PixelType::float32 ? static_cast<void*>(&nan32) : &nan64;
  int any_null = 0;
  int status = 0;
  const auto lock = lock_unless_reentrant();
  fits_read_subset(handle(), cfitsio_type(stored_), first.data(), last.data(), steps.data(),
                   quantised_ ? nan : nullptr, rows.view().data, &any_null, &status);
  check(status);
  Band band(name_, stored_, axes_.back(), rows.view().height);
  band.write(0, rows.view());
  return band;
}

}  // namespace etendue::io
