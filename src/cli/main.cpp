// Parses the command line, runs one command, and turns its outcome into an exit status.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <list>

#include "cli/command.hpp"

namespace etendue::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;
constexpr int kInterrupted = 130;

std::string value_kind(const Parameter& parameter) {
  switch (parameter.kind()) {
    case Parameter::Kind::integer:
      return "N";
    case Parameter::Kind::choice:
      return fmt::format("{}", fmt::join(parameter.info().choices, "|"));
    case Parameter::Kind::numbers:
      return "X,X,...";
    default:
      return "X";
  }
}

class Subcommand final : public Arguments {
 public:
  Subcommand(CLI::App& parent, const CommandEntry& entry)
      : app_(parent.add_subcommand(entry.name, entry.summary)), command_(entry.make()) {
    app_->footer("Example:\n  " + entry.example);
    command_->declare(*this);
    flag("--json", flags_.json, "Print a summary as JSON");
    flag("-q,--quiet", flags_.quiet, "Show only warnings and errors");
  }

  bool chosen() const { return app_->parsed(); }

  int run() {
    Session session(app_->get_name(), flags_);
    Outcome outcome = command_->run(session);
    if (flags_.json || (outcome.text.empty() && !writes_output_)) {
      if (!session.warnings().empty()) outcome.summary["warnings"] = session.warnings();
      outcome.text = outcome.summary.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
    }
    fmt::print("{}", outcome.text);
    if (std::fflush(stdout) != 0) throw FileError("cannot write to standard output");
    return outcome.failed ? kFailed : 0;
  }

  void input(const std::string& name, std::string& path, const std::string& help) override {
    app_->add_option(name, path, help)->required()->type_name("");
  }

  void inputs(const std::string& name, std::vector<std::string>& paths,
              const std::string& help) override {
    app_->add_option(name, paths, help)->required()->type_name("")->allow_extra_args();
  }

  void option(const std::string& flags, const std::string& kind, std::string& value,
              const std::string& help) override {
    app_->add_option(flags, value, help)->type_name(kind);
  }

  void repeated_option(const std::string& flags, const std::string& kind,
                       std::vector<std::string>& values, const std::string& help) override {
    app_->add_option(flags, values, help)->type_name(kind);
  }

  void list_option(const std::string& flags, std::vector<std::string>& values,
                   const std::string& help) override {
    app_->add_option(flags, values, help)->type_name("NAME,...")->allow_extra_args(false);
  }

  void flag(const std::string& flags, bool& value, const std::string& help) override {
    app_->add_flag(flags, value, help);
  }

  void parameters(const Parameters& table) override {
    for (const Parameter& parameter : table) add_parameter(parameter);
  }

  void reads_images() override {
    option("--hdu", "N|NAME", flags_.hdu,
           "The HDU, TIFF series or HDF5 dataset to read (default: the first image)");
    app_->add_option("--threads", flags_.threads, "CPU threads (default: all)")->type_name("N");
    option("--memory", "SIZE", flags_.memory, "Memory to stay within, as in 2G (default: half)");
  }

  void uses_device() override {
    option("--device", "NAME", flags_.device, "auto (default), cpu, cuda[:N] or opencl[:N]");
  }

  void writes_output(const std::string& help) override {
    writes_output_ = true;
    option("-o,--output", "FILE", flags_.output, help);
    flag("-f,--force", flags_.force, "Replace files that exist");
  }

  void draws_preview(const std::string& help) override {
    option("--preview", "FILE.png", flags_.preview, help);
  }

 private:
  void add_parameter(const Parameter& parameter) {
    const ParameterInfo& info = parameter.info();
    std::string name(info.name);
    std::replace(name.begin(), name.end(), '_', '-');
    std::string flags = info.letter ? fmt::format("-{},--{}", info.letter, name) : "--" + name;
    std::string help(info.help);
    const std::string usual = parameter.to_string();
    if (parameter.kind() == Parameter::Kind::flag) {
      if (usual == "true") flags += ",!--no-" + name;
      app_->add_flag_function(
          flags, [parameter](std::int64_t count) { parameter.set(count > 0); }, help);
      return;
    }
    if (!usual.empty()) help += fmt::format(" (default: {})", usual);
    app_->add_option_function<std::string>(
            flags, [parameter](const std::string& text) { parameter.parse(text); }, help)
        ->type_name(value_kind(parameter));
  }

  CLI::App* app_;
  std::unique_ptr<Command> command_;
  SharedFlags flags_;
  bool writes_output_ = false;
};

int run(int argc, char** argv) {
  CLI::App app("Fast scientific image analysis on CPUs and GPUs.", "etendue");
  app.set_version_flag("--version", fmt::format("etendue {}", version()));
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(34);

  std::vector<CommandEntry>& entries = command_entries();
  std::sort(entries.begin(), entries.end(), [](auto& a, auto& b) { return a.name < b.name; });
  std::list<Subcommand> commands;
  for (const CommandEntry& entry : entries) commands.emplace_back(app, entry);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw ArgumentError(fmt::format("{} (see --help)", error.what()));
  }
  for (Subcommand& command : commands) {
    if (command.chosen()) return command.run();
  }
  fmt::print(stderr, "{}", app.help());
  return kWrongUsage;
}

}  // namespace
}  // namespace etendue::cli

int main(int argc, char** argv) {
  using namespace etendue::cli;
  catch_interrupts();
  try {
    return run(argc, argv);
  } catch (const Interrupted&) {
    print_message("interrupted");
    return kInterrupted;
  } catch (const etendue::ArgumentError& error) {
    print_message(error.what());
    return kWrongUsage;
  } catch (const std::bad_alloc&) {
    print_message("out of memory: try a smaller --memory");
  } catch (const std::exception& error) {
    print_message(error.what());
  }
  return kFailed;
}
