// The files, the watching and the reports of despeckle and normalize.
#pragma once

#include "jobs/neutron/frame_writer.hpp"
#include "jobs/neutron/results_folder.hpp"

namespace etendue::jobs {

/// A command that turns each frame of a stack into another, once or as they arrive.
class FrameCommand : public Command {
 public:
  Outcome run(Session& session) final;

 protected:
  explicit FrameCommand(std::string name) : name_(std::move(name)) {}

  void declare_inputs(Arguments& arguments);
  void declare_parameters(Arguments& arguments, Parameters table);
  void declare_outputs(Arguments& arguments);

  /// Checks the options, opens other inputs, and says which frames to take and how to store them.
  virtual void prepare(Session& session, StackInputs& inputs, io::StackChoice& choice,
                       io::StackTarget& target) = 0;
  /// A look at the first stack to be taken.
  virtual void examine(Session& /*session*/, const io::FileStack& /*frames*/) {}
  /// Slow work that comes once, after the outputs' names have been checked.
  virtual void begin(Session& /*session*/, StackInputs& /*inputs*/) {}
  virtual FrameSummary process(const Source& frames, const FrameOutputs& outputs,
                               const Execution& execution, Scan scan) = 0;
  virtual void add_to_summary(Json& /*summary*/) const {}

  std::vector<std::string> inputs_;
  std::string spot_mask_;
  std::vector<std::string> other_outputs_;
  bool watch_ = false;
  bool compares_frames_ = false;       ///< A frame's result depends on its neighbours.
  bool begins_when_checking_ = false;  ///< `begin` comes even if no frame is read.

 private:
  class Watch;

  void set_targets(Session& session, FramePlan& plan) const;
  bool takes_one_file() const;
  std::size_t recipe_of(Session& session, const StackInputs& inputs, const FramePlan& plan) const;
  Outcome run_once(Session& session, StackInputs& inputs, FramePlan& plan);
  void check_folders(Session& session, const FramePlan& plan,
                     const std::vector<std::string>& paths) const;
  Outcome run_watching(Session& session, StackInputs& inputs, FramePlan& plan);

  std::string name_;
  Parameters parameters_;
  std::string table_;
  std::string format_;
  std::vector<double> angles_;
  std::optional<double> idle_;
};

}  // namespace etendue::jobs
