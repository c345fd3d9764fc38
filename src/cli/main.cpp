// Parses the command line, runs one command, and turns its outcome into an exit status.
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <list>

#include "batch/invocation.hpp"

namespace etendue::cli {
namespace {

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

// A script's unset variable, as in --mask "$MASK", must not pass for a flag that was left out.
CLI::Validator not_empty() {
  return {[](const std::string& value) { return value.empty() ? "its value is empty" : ""; }, ""};
}

class Subcommand final : public jobs::Arguments, public batch::Invocation {
 public:
  Subcommand(std::shared_ptr<CLI::App> parent, const jobs::CommandEntry& entry)
      : parent_(std::move(parent)),
        app_(parent_->add_subcommand(entry.name, entry.summary)),
        command_(entry.make()) {
    app_->footer("Example:\n  " + entry.example);
    command_->declare(*this);
    flag("--json", flags_.json, "Print a summary as JSON");
    flag("-q,--quiet", flags_.quiet, "Show only warnings and errors");
  }

  bool chosen() const { return app_->parsed(); }

  /// If a line's `words` begin with this command's name.
  void respell(std::vector<std::string>& words) const {
    if (words.empty() || words.front() != app_->get_name()) return;
    words.erase(words.begin());
    command_->respell(words);
    words.insert(words.begin(), app_->get_name());
  }

  jobs::SharedFlags& flags() override { return flags_; }

  batch::NamedFiles files() const override {
    const auto words_of = [](const std::vector<const CLI::Option*>& options) {
      std::vector<std::string> words;
      for (const CLI::Option* option : options) {
        words.insert(words.end(), option->results().begin(), option->results().end());
      }
      return words;
    };
    return {words_of(inputs_), words_of(outputs_), words_of(values_)};
  }

  jobs::Outcome run() override {
    jobs::Terminal terminal(app_->get_name(), flags_.quiet, flags_.label);
    jobs::Session session(app_->get_name(), flags_, jobs::execution_of(flags_), terminal);
    jobs::Outcome outcome = jobs::run_command(*command_, session);
    if (outcome.summary.is_null()) return outcome;
    if (flags_.json || (outcome.text.empty() && !writes_output_)) {
      outcome.text = jobs::text_of(outcome.summary, 2) + '\n';
    }
    return outcome;
  }

  void input(std::string_view name, std::string& path, std::string_view help) override {
    inputs_.push_back(add(name, path, help)->required()->type_name(""));
  }

  void inputs(std::string_view name, std::vector<std::string>& paths,
              std::string_view help) override {
    inputs_.push_back(add(name, paths, help)->required()->type_name("")->allow_extra_args());
  }

  void option(std::string_view flags, std::string_view kind, std::string& value,
              std::string_view help) override {
    values_.push_back(shared_option(flags, kind, value, help));
  }

  void repeated_option(std::string_view flags, std::string_view kind,
                       std::vector<std::string>& values, std::string_view help) override {
    inputs_.push_back(add(flags, values, help)->type_name(std::string(kind))->check(not_empty()));
  }

  void further_outputs(std::string_view flags, std::vector<std::string>& paths,
                       std::string_view help) override {
    outputs_.push_back(add(flags, paths, help)->type_name("FILE")->check(not_empty()));
  }

  void list_option(std::string_view flags, std::vector<std::string>& values,
                   std::string_view help) override {
    add(flags, values, help)->type_name("NAME,...")->allow_extra_args(false);
  }

  void flag(std::string_view flags, bool& value, std::string_view help) override {
    app_->add_flag(std::string(flags), value, std::string(help));
  }

  void parameters(const Parameters& table) override {
    for (const Parameter& parameter : table) add_parameter(parameter);
  }

  void reads_images() override {
    shared_option("--hdu", "N|NAME", flags_.hdu,
                  "The HDU, TIFF series or HDF5 dataset to read (default: the first image)");
    flag("--ignore-checksums", flags_.ignore_checksums,
         "Read FITS files whose checksums are wrong");
    uses_cores();
  }

  void reads_masks() override {
    shared_option("--mask-hdu", "N|NAME", flags_.mask_hdu,
                  "The HDU of a mask's file, or without one of the image's own");
  }

  void uses_cores() override {
    app_->add_option("--threads", flags_.threads, "CPU threads (default: all)")->type_name("N");
    shared_option("--memory", "SIZE", flags_.memory,
                  "Memory to stay within, as in 2G (default: half)");
  }

  void uses_device() override {
    shared_option("--device", "NAME,...", flags_.device,
                  "auto (default), cpu, cuda[:N] or opencl[:N]; several; or all the GPUs");
  }

  void writes_output(std::string_view help) override {
    writes_output_ = true;
    shared_option("-o,--output", "FILE", flags_.output, help);
    may_force("Replace files that exist");
  }

  void writes_own_files() override { writes_output_ = true; }

  void may_force(std::string_view help) override { flag("-f,--force", flags_.force, help); }

  void draws_preview(std::string_view help) override {
    shared_option("--preview", "FILE.png", flags_.preview, help);
  }

 private:
  template <class Value>
  CLI::Option* add(std::string_view flags, Value& value, std::string_view help) {
    return app_->add_option(std::string(flags), value, std::string(help));
  }

  const CLI::Option* shared_option(std::string_view flags, std::string_view kind,
                                   std::string& value, std::string_view help) {
    return add(flags, value, help)->type_name(std::string(kind))->check(not_empty());
  }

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
            flags,
            [this, parameter](const std::string& text) {
              parameter.parse(text);
              flags_.heed(parameter);
            },
            help)
        ->type_name(value_kind(parameter));
  }

  std::shared_ptr<CLI::App> parent_;
  CLI::App* app_;
  std::unique_ptr<jobs::Command> command_;
  jobs::SharedFlags flags_;
  std::vector<const CLI::Option*> inputs_;
  std::vector<const CLI::Option*> outputs_;
  std::vector<const CLI::Option*> values_;
  bool writes_output_ = false;
};

ArgumentError usage_error(const CLI::ParseError& error) {
  return ArgumentError{fmt::format("{} (see --help)", error.what())};
}

int run(int argc, char** argv) {
  const auto app =
      std::make_shared<CLI::App>("Fast scientific image analysis on CPUs and GPUs.", "etendue");
  app->set_version_flag("--version", fmt::format("etendue {}", version()));
  app->require_subcommand(0, 1);
  app->get_formatter()->column_width(34);

  std::vector<jobs::CommandEntry>& entries = jobs::command_entries();
  std::sort(entries.begin(), entries.end(), [](auto& a, auto& b) { return a.name < b.name; });
  std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  if (argc > 0 && std::filesystem::path(argv[0]).filename() == "hotpants") {
    words.insert(words.begin(), "hotpants");
  }
  // Declaring the flags of every command takes as long as a small job.
  const auto is_named = [&](auto& entry) { return !words.empty() && entry.name == words.front(); };
  std::list<Subcommand> commands;
  for (const jobs::CommandEntry& entry : entries) {
    if (is_named(entry) || std::ranges::none_of(entries, is_named)) {
      commands.emplace_back(app, entry).respell(words);
    }
  }
  try {
    app->parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    return app->exit(request);
  } catch (const CLI::ParseError& error) {
    if (app->get_subcommands().empty() && argc > 1 && argv[1][0] != '-') {
      jobs::job_called(argv[1]);  // It names the commands that there are.
    }
    throw usage_error(error);
  }
  for (Subcommand& command : commands) {
    if (!command.chosen()) continue;
    const jobs::Outcome outcome = command.run();
    fmt::print("{}", outcome.text);
    if (std::fflush(stdout) != 0) throw FileError("cannot write to standard output");
    return outcome.failed ? jobs::kFailed : 0;
  }
  std::fputs(app->help().c_str(), stderr);
  return jobs::kWrongUsage;
}

}  // namespace
}  // namespace etendue::cli

namespace etendue {

std::unique_ptr<batch::Invocation> batch::Invocation::parse(const std::vector<std::string>& words) {
  using namespace cli;
  const jobs::CommandEntry& entry = jobs::job_called(words.empty() ? "" : words.front());
  const auto app = std::make_shared<CLI::App>();
  app->set_help_flag();
  app->require_subcommand(1);
  auto command = std::make_unique<Subcommand>(app, entry);
  std::vector<std::string> own = words;
  command->respell(own);
  try {
    app->parse(std::vector<std::string>(own.rbegin(), own.rend()));
  } catch (const CLI::ParseError& error) {
    throw usage_error(error);
  }
  return command;
}

}  // namespace etendue

int main(int argc, char** argv) {
  using namespace etendue;
  jobs::catch_interrupts();
  jobs::occupy_closed_streams();
  try {
    return cli::run(argc, argv);
  } catch (const std::exception& error) {
    return jobs::report_failure(error);
  }
}
