// What a command is. Each lives in a file of its own and registers itself there.
#pragma once

#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "core/parameters.hpp"
#include "jobs/session.hpp"

namespace etendue::jobs {

using Json = nlohmann::ordered_json;

/// Declares a command's arguments. The variables given must live as long as the command. A
/// front end passes over the kinds that mean nothing to it.
class Arguments {
 public:
  virtual ~Arguments() = default;

  /// Required and positional.
  virtual void input(std::string_view /*name*/, std::string& /*path*/, std::string_view /*help*/) {}
  virtual void inputs(std::string_view /*name*/, std::vector<std::string>& /*paths*/,
                      std::string_view /*help*/) {}

  /// `flags` is as in "-m,--mask"; `kind` is what help calls the value, as in "FILE".
  virtual void option(std::string_view /*flags*/, std::string_view /*kind*/, std::string& /*value*/,
                      std::string_view /*help*/) {}

  /// Takes every word up to the next flag, as a shell's pattern gives them.
  virtual void repeated_option(std::string_view /*flags*/, std::string_view /*kind*/,
                               std::vector<std::string>& /*values*/, std::string_view /*help*/) {}

  /// The same for files that the command writes.
  virtual void further_outputs(std::string_view /*flags*/, std::vector<std::string>& /*paths*/,
                               std::string_view /*help*/) {}

  /// Takes one word each time that it is given.
  virtual void list_option(std::string_view /*flags*/, std::vector<std::string>& /*values*/,
                           std::string_view /*help*/) {}

  virtual void flag(std::string_view /*flags*/, bool& /*value*/, std::string_view /*help*/) {}

  /// A flag for each entry of a family's table.
  virtual void parameters(const Parameters& table) = 0;

  // The flags that commands share, whose values reach `Session`. --json and --quiet are on all.
  virtual void reads_images() {}                            ///< --hdu, --threads, --memory
  virtual void reads_masks() {}                             ///< --mask-hdu
  virtual void uses_cores() {}                              ///< --threads, --memory
  virtual void uses_device() {}                             ///< --device
  virtual void writes_output(std::string_view /*help*/) {}  ///< --output, --force
  virtual void may_force(std::string_view /*help*/) {}      ///< --force
  virtual void draws_preview(std::string_view /*help*/) {}  ///< --preview
  virtual void writes_own_files() {}  ///< No flag: the summary is printed only with --json.
};

struct Outcome {
  Json summary = Json::object();  ///< Printed with --json, unless null.
  std::string text = {};          ///< Printed otherwise, on standard output.
  bool failed = false;            ///< Some of the work failed, and the command has said so.
  Json details = Json::object();  ///< For `JobResult` alone.
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Arguments& arguments) = 0;
  virtual Outcome run(Session& session) = 0;

  /// For one that takes another program's command line: rewrites the words after its name.
  virtual void respell(std::vector<std::string>& /*words*/) {}
};

/// Runs it, gives its outputs their names, and adds its warnings to its summary.
Outcome run_command(Command& command, Session& session);

/// As `run_job`, on a command that the caller can ask for more afterwards.
JobResult run_request(Command& command, const JobRequest& request);

/// Bytes that are not UTF-8 are replaced. On one line unless there is an `indent`.
std::string text_of(const Json& json, int indent = -1);

/// Calls `visit` with each table of parameters that a command declares.
void for_each_table(Command& command, const std::function<void(const Parameters&)>& visit);

struct CommandEntry {
  std::string name;
  std::string summary;
  std::string example;
  std::function<std::unique_ptr<Command>()> make;
};

std::vector<CommandEntry>& command_entries();

/// Throws `ArgumentError`, with the names that there are.
const CommandEntry& job_called(std::string_view name);

template <class Kind>
struct Registration {
  Registration(const char* name, const char* summary, const char* example) {
    command_entries().push_back({name, summary, example, [] { return std::make_unique<Kind>(); }});
  }
};

}  // namespace etendue::jobs
