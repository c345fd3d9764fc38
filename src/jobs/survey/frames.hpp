// The exposures of a coadd or a light curve. Each is open only while it is worked on.
#pragma once

#include <cmath>
#include <list>

#include "etendue/star_field.hpp"
#include "gpu/context.hpp"
#include "io/observation/dates.hpp"
#include "jobs/command.hpp"

namespace etendue::jobs {

struct Frame {
  std::string name;  ///< For the user.
  std::string file;  ///< As the session knows it.
  std::string part;
  Index plane = 0;
  Header header = {};
  Shape shape = {};
  std::string mask_part = {};  ///< In its own file, for --mask-hdu.
  io::Date date = {};
  std::string filter = {};
  bool rows_run_upward = false;

  std::optional<StarField> field = {};  ///< Once it has been measured.
  std::string problem = {};             ///< Why it cannot be used.
  std::vector<std::string> warnings = {};
};

/// An exposure, and what keeps its pixels.
struct OpenFrame {
  std::shared_ptr<const Source> image;
  std::shared_ptr<const Source> mask = {};
  std::shared_ptr<const Source> variance = {};

  Exposure exposure() const { return {*image, mask.get(), variance.get()}; }
};

/// What the two commands share.
struct FrameFlags {
  std::vector<std::string> inputs;
  std::string grid;
  std::string mask;
  std::string filter;
  FieldOptions field;

  void declare(Arguments& arguments);
};

class FrameList {
 public:
  /// Reads the headers, and settles on a device for work of so many CPU seconds for each pixel.
  /// A folder's own results, and a coadd in it that is called `reference`, are passed over.
  FrameList(Session& session, const FrameFlags& flags, double seconds_per_pixel,
            const std::string& reference = {});

  std::vector<Frame>& frames() { return frames_; }
  const std::vector<Frame>& frames() const { return frames_; }

  /// Those without a problem.
  std::vector<Frame*> usable();

  /// Of the usable frames, in the order in which they first come.
  std::vector<std::string> filters() const;

  /// A single image that is not one of the list, or else the one of the list that it is.
  Frame& single(const std::string& name, const std::string& part);

  /// The session's, on the device that was chosen, and without progress.
  const Execution& execution() const { return execution_; }
  gpu::Context* context() const { return context_; }

  /// Its pixels are read once, to the device or to memory, if they fit.
  OpenFrame open(const Frame& frame, const Execution& execution) const;
  std::shared_ptr<const Source> loaded(std::shared_ptr<const Source> source,
                                       const Execution& execution) const;

  /// Measures it, unless that has been done.
  const StarField& measured(Frame& frame, const Exposure& exposure,
                            const Execution& execution) const;
  FieldOptions options_for(const Frame& frame) const;

  /// The progress that is shown is the cost of the frames done, over this.
  void expect(double cost) const { job_.expect(cost); }

  /// Works on several at once, as memory allows. A frame that is at fault gets its problem, and
  /// each keeps its warnings.
  using Task = std::function<void(Frame&, const Execution&)>;
  void for_each(const std::vector<Frame*>& frames, double cost_of_one, const Task& task) const;

  Index number_of(const Frame& frame) const { return &frame - frames_.data(); }

  /// Tells the user of the frames' warnings and, with `consequence`, of their problems. Like ones
  /// are told together. Returns the summary's list of problems.
  Json report(std::string_view consequence) const;

  /// Throws `DataError`, with the first frame's problem.
  void require_usable() const;

 private:
  std::vector<std::string> names_of_inputs(const std::string& reference);
  std::vector<Frame> frames_in(const std::string& name, const std::string& part) const;
  bool is_listed(const Frame& frame) const;
  void keep_filter();
  void choose_device(double seconds_per_pixel);

  Session& session_;
  const FrameFlags& flags_;
  Job job_;
  Execution execution_;
  gpu::Context* context_ = nullptr;
  std::vector<Frame> frames_;
  std::list<Frame> others_;
  std::shared_ptr<const Source> mask_;
};

}  // namespace etendue::jobs
