// Brings the inputs of `hog` to one beam and one grid, and their angles to that grid's axes.
#pragma once

#include "jobs/hog/inputs.hpp"
#include "jobs/made_maps.hpp"

namespace etendue::jobs {

class HogMatching {
 public:
  /// Decides from the headers. Throws `DataError` for grids that differ and cannot be converted.
  HogMatching(Session& session, const HogFiles& files, const HogInputs& given);

  /// The side whose grid the results have, and its file.
  int model_side() const { return model_; }
  const ImageFile& model() const { return files_.image(model_); }

  /// That of the results, if a header gives one.
  const std::optional<Beam>& beam() const { return beam_; }

  /// That beam's FWHM in pixels of the results' grid; 0 if unknown.
  double beam_in_pixels() const;

  /// Whether `apply` changes anything.
  bool has_work() const;

  /// The inputs for the library, which live as long as this object. `options` must have its scale,
  /// and get their thresholds in the new pixels.
  HogInputs apply(HogOptions& options);

  /// What was done, for the summary.
  Json summary() const;

 private:
  // One input on its way.
  struct Side {
    HogField field = HogField::image;
    MapPair maps{};  // The second is U, or a y component.
    bool from_north = false;
    std::optional<sky::Grid> grid;  // Its own or, failing that, the other's.
    std::optional<sky::Jacobian> pixel;
    std::optional<Beam> beam;
    bool moves = false;
    std::optional<filters::Covariance> smoothing;

    bool is_stokes() const {
      return field == HogField::stokes_iau || field == HogField::stokes_healpix;
    }
    bool is_smoothable() const { return field == HogField::image || is_stokes(); }
  };

  bool is_off_grid_of(const std::string& name, const ImageFile& file, int side) const;
  void choose_grid();
  void choose_beam();
  const ImageFile* foreign_grid(const Source* companion, int side) const;
  bool is_stretched() const;
  bool turns(const Side& side) const;
  bool changes(const Side& side) const;

  void match_side(int number, HogInput& input, HogOptions& options);
  void move_side(int number, Side& side);
  void make_iau_stokes(Side& side, double where_missing);
  void turn_side(Side& side);
  void straighten_side(int number, Side& side, HogOptions& options);
  const Source* companion(const Source* map, int side, bool is_mask = false);
  double noise_factor(const Side& side, double sigma) const;
  void report() const;

  Session& session_;
  const HogFiles& files_;
  HogInputs given_;
  std::array<Side, 2> sides_;
  int model_ = 0;
  std::optional<Beam> beam_;
  std::optional<sky::Bearings> bearings_;  // Of the results' grid, if angles need them.
  MadeMaps made_;
};

}  // namespace etendue::jobs
