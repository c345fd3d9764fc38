// From a strip's bit planes to what callers see: spectra and flags.
#pragma once

#include "rht/engine.hpp"

namespace etendue::filaments {

/// Holds the power of every angle and excess, and room for a batch of spectra.
class Unpacker {
 public:
  explicit Unpacker(const Setup& setup);

  /// The most that a batch of spectra takes.
  static Index memory_needed(const Setup& setup);

  /// Hands the strip's listed pixels to `RhtOutputs::spectra`.
  void send_spectra(Engine& engine, Index frame, Rows strip);

  /// Fills the strip's part of the dense cube of an image that was given a `border`.
  void fill_cube(Engine& engine, Rows strip, Index border, View<double> cube) const;

  void write_flags(Engine& engine, Index frame, Rows strip) const;

 private:
  template <class Store>
  void for_each_power(const Word* excess, Word rows, const Store& store) const;
  void send_rows(const Word* listed, const Word* excess, Word rows, Index frame, Index top);

  Setup setup_;
  Layout layout_;
  std::vector<double> power_;  // [angle][excess]
  std::vector<std::int32_t> x_;
  std::vector<std::int32_t> y_;
  Image<float> spectra_;
};

}  // namespace etendue::filaments
