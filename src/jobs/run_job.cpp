// A `JobRequest` in place of a command line.
#include <fmt/ranges.h>

#include <thread>

#include "etendue/jobs.hpp"
#include "jobs/command.hpp"

namespace etendue {
namespace jobs {
namespace {

// Gives a command's arguments the values that a request has for them.
class RequestArguments final : public Arguments {
 public:
  RequestArguments(const JobRequest& request, HeldFiles& held) : request_(request), held_(held) {}

  /// Throws `ArgumentError` for what the request has and the command does not.
  void require_all_used() const {
    if (next_input_ < request_.inputs.size()) {
      throw ArgumentError(fmt::format("{} takes {} inputs", request_.command, next_input_));
    }
    for (const auto& [name, value] : request_.options) {
      if (std::holds_alternative<std::monostate>(value) || std::ranges::count(used_, &value) > 0)
        continue;
      throw ArgumentError(fmt::format("{} has no option '{}'", request_.command, name));
    }
  }

  void input(std::string_view name, std::string& path, std::string_view /*help*/) override {
    path = only(words_of(next_input(name), name), name);
  }

  void inputs(std::string_view name, std::vector<std::string>& paths,
              std::string_view /*help*/) override {
    paths = words_of(next_input(name), name);
  }

  void option(std::string_view flags, std::string_view /*kind*/, std::string& value,
              std::string_view /*help*/) override {
    const std::string name = keyword_of(flags);
    const JobValue* given = find(name);
    if (const auto words = given ? words_of(*given, name) : Words{}; !words.empty()) {
      value = only(words, name);
    }
  }

  void repeated_option(std::string_view flags, std::string_view /*kind*/,
                       std::vector<std::string>& values, std::string_view help) override {
    list_option(flags, values, help);
  }

  void further_outputs(std::string_view flags, std::vector<std::string>& paths,
                       std::string_view help) override {
    list_option(flags, paths, help);
  }

  void list_option(std::string_view flags, std::vector<std::string>& values,
                   std::string_view /*help*/) override {
    const std::string name = keyword_of(flags);
    if (const JobValue* given = find(name)) values = words_of(*given, name);
  }

  void flag(std::string_view flags, bool& value, std::string_view /*help*/) override {
    const std::string name = keyword_of(flags);
    parameters({{value, {name, 0, {}, {}}}});
  }

  void parameters(const Parameters& table) override {
    for (const Parameter& parameter : table) {
      const std::string name(parameter.info().name);
      const auto given = request_.options.find(name);
      if (given == request_.options.end()) continue;
      used_.push_back(&given->second);
      std::visit(
          [&]<class T>(const T& value) {
            if constexpr (std::is_constructible_v<ParameterValue, T>) {
              parameter.set(value);
            } else {
              throw ArgumentError(fmt::format("{} takes a plain value", name));
            }
          },
          given->second);
      shared.heed(parameter);
    }
  }

  void reads_images() override {
    option("--hdu", {}, shared.hdu, {});
    flag("--ignore-checksums", shared.ignore_checksums, {});
  }
  void reads_masks() override { option("--mask-hdu", {}, shared.mask_hdu, {}); }
  void writes_output(std::string_view help) override {
    option("--output", {}, shared.output, help);
    may_force(help);
  }
  void may_force(std::string_view help) override { flag("--force", shared.force, help); }
  void draws_preview(std::string_view help) override {
    option("--preview", {}, shared.preview, help);
  }

  SharedFlags shared;

 private:
  using Words = std::vector<std::string>;

  static std::string keyword_of(std::string_view flags) {
    std::string name(flags.substr(flags.rfind("--") + 2));
    std::ranges::replace(name, '-', '_');
    return name;
  }

  static std::string only(const Words& words, std::string_view name) {
    if (words.size() != 1) throw ArgumentError(fmt::format("{} takes one value or file", name));
    return words.front();
  }

  const JobValue& next_input(std::string_view name) {
    if (next_input_ == request_.inputs.size()) {
      throw ArgumentError(fmt::format("{} needs the input {}", request_.command, name));
    }
    return request_.inputs[next_input_++];
  }

  const JobValue* find(const std::string& name) {
    const auto found = request_.options.find(name);
    return found == request_.options.end() ? nullptr : used_.emplace_back(&found->second);
  }

  // As they would stand on a command line.
  Words words_of(const JobValue& value, std::string_view name) {
    Words words = std::visit(
        [&]<class T>(const T& given) -> Words {
          if constexpr (std::is_same_v<T, std::monostate>) {
            return {};
          } else if constexpr (std::is_same_v<T, bool>) {
            return given ? Words{HeldFiles::name_for(name)} : Words{};
          } else if constexpr (std::is_same_v<T, JobInput>) {
            return {held_.add_input(given, name)};
          } else if constexpr (std::is_same_v<T, std::vector<JobInput>>) {
            Words names;
            for (const JobInput& each : given) names.push_back(held_.add_input(each, name));
            return names;
          } else if constexpr (std::is_same_v<T, Words>) {
            return given;
          } else if constexpr (std::is_same_v<T, std::vector<double>>) {
            return {fmt::format("{}", fmt::join(given, ","))};
          } else {
            return {fmt::format("{}", given)};
          }
        },
        value);
    if (std::ranges::count(words, "") > 0) {
      throw ArgumentError(fmt::format("{} is empty: give at least one", name));
    }
    return words;
  }

  const JobRequest& request_;
  HeldFiles& held_;
  std::size_t next_input_ = 0;
  std::vector<const JobValue*> used_;
};

class Caller final : public Listener {
 public:
  explicit Caller(const Execution& execution) : execution_(execution) {}

  void poll() override {
    if (std::this_thread::get_id() == thread_ && Clock::now() - last_ > kPollInterval)
      progress(fraction_);
  }

  void progress(double fraction) override {
    fraction_ = fraction;
    last_ = Clock::now();
    if (execution_.progress) execution_.progress(fraction);
  }

  void tell(Message kind, const std::string& text) override {
    if (kind != Message::note && execution_.warn) execution_.warn(text);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kPollInterval{50};

  const Execution& execution_;
  Clock::time_point last_ = Clock::now();
  std::thread::id thread_ = std::this_thread::get_id();
  double fraction_ = 0;
};

// A request, taken apart and ready to run.
struct Prepared {
  Prepared(Command& command, const JobRequest& request)
      : held(request), arguments(request, held), caller(request.execution) {
    command.declare(arguments);
    arguments.require_all_used();
  }

  Session session(const JobRequest& request) {
    return {request.command, arguments.shared, request.execution, caller, &held};
  }

  HeldFiles held;
  RequestArguments arguments;
  Caller caller;
};

}  // namespace
}  // namespace jobs

struct detail::Drawing {
  jobs::Session::Drawing draw;
};

void JobResult::preview(const JobRequest& request, const std::filesystem::path& path,
                        IfExists if_exists) const {
  if (!drawing) throw ArgumentError("this picture needs a run with the option preview");
  const auto command = jobs::job_called(request.command).make();
  jobs::Prepared job(*command, request);
  job.held.restore_outputs(files);
  job.arguments.shared.preview = path.string();
  job.arguments.shared.force = if_exists == IfExists::replace;
  jobs::Session session = job.session(request);
  const OutputLedger::Use staging(&session.files());
  session.draw(drawing->draw);
  session.finish(false);
}

JobResult run_job(const JobRequest& request) {
  return jobs::run_request(*jobs::job_called(request.command).make(), request);
}

JobResult jobs::run_request(Command& command, const JobRequest& request) {
  jobs::Prepared job(command, request);
  jobs::Session session = job.session(request);
  jobs::Outcome outcome = jobs::run_command(command, session);
  if (jobs::HeldFiles::is_output(outcome.summary.value("output", "")))
    outcome.summary.erase("output");
  JobResult result{job.held.take_outputs(),        jobs::text_of(outcome.summary),
                   jobs::text_of(outcome.details), session.warnings(),
                   session.files().all_read(),     {}};
  if (auto drawing = session.take_drawing()) {
    result.drawing = std::make_shared<detail::Drawing>(detail::Drawing{std::move(drawing)});
  }
  return result;
}

}  // namespace etendue
