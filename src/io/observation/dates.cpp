#include "io/observation/dates.hpp"

#include <fmt/format.h>

#include <array>
#include <chrono>

#include "core/text.hpp"
#include "io/card.hpp"
#include "io/description.hpp"

namespace etendue::io {
namespace {

constexpr double kJulianDateOfMjdZero = 2400000.5;
constexpr double kMjdOfUnixEpoch = 40587;
constexpr double kMjdOfEarliestPlates = 5000;
constexpr double kSecondsInDay = 86400;

constexpr std::string_view kMjdCards = "MJD-OBS MJD-BEG MJD_OBS OBSMJD MJD EXPSTART";
constexpr std::string_view kDateCards = "DATE-OBS DATE-BEG DATE_OBS DATE-AVG";
constexpr std::string_view kTimeCards =
    "TIME-OBS TIME_OBS UTSTART UT-START UT-STR UTC-OBS UT UTC TAIHMS";

// "2013-08-09", "2013/08/09" or the last century's "09/08/98". NaN for anything else.
double mjd_of_day(std::string_view text) {
  auto parts = split(text, text.find('/') == text.npos ? '-' : '/');
  const std::string year = "19" + std::string(parts.back());
  // That form was given up in 1999, and later years have been written first or last.
  if (parts.size() == 3 && text.find('/') <= 2 && year.size() == 4 && year > "1931")
    parts = {year, parts[1], parts[0]};
  if (parts.size() != 3 || parts[0].size() != 4) return NAN;
  const auto number = [&](std::size_t i) { return parse_number<unsigned>(parts[i]).value_or(0); };
  if (parts[1].size() > 2 || parts[2].size() > 2) return NAN;
  const std::chrono::year_month_day day{std::chrono::year(static_cast<int>(number(0))),
                                        std::chrono::month(number(1)), std::chrono::day(number(2))};
  if (!day.ok()) return NAN;
  return static_cast<double>(std::chrono::sys_days(day).time_since_epoch().count()) +
         kMjdOfUnixEpoch;
}

// "19:08:13.6", perhaps with a zone as in "+02:00", as a part of a day. NaN for anything else.
double part_of_day(std::string_view text) {
  if (text.ends_with('Z')) text.remove_suffix(1);
  if (const std::size_t sign = text.find_first_of("+-"); sign != text.npos) {
    std::string zone(text.substr(sign + 1));
    if (zone.size() >= 2 && zone.find(':') == zone.npos) zone.insert(2, ":0");
    return part_of_day(text.substr(0, sign)) + (text[sign] == '+' ? -1 : 1) * part_of_day(zone);
  }
  const auto parts = split(text, ':');
  if (parts.size() < 2 || parts.size() > 3) return NAN;
  double days = 0;
  double unit = 1.0 / 24;
  for (const std::string_view part : parts) {
    days += unit * parse_number<double>(part).value_or(NAN);
    unit /= 60;
  }
  return days;
}

// The same from a card, which may also count hours or seconds.
double time_under(const Header& header, std::string_view keyword) {
  constexpr double kHours = 24;
  const auto count = header.number(keyword);
  if (!count) return part_of_day(text_under(header, keyword));
  if (*count < 0 || *count > kSecondsInDay) return NAN;
  return *count / (*count < kHours ? kHours : kSecondsInDay);
}

double as_mjd(double date) {
  return date > kJulianDateOfMjdZero ? date - kJulianDateOfMjdZero : date > 0 ? date : NAN;
}

// Either kind of date may stand under either kind of keyword.
double mjd_under(const Header& header, std::string_view keyword) {
  return as_mjd(header.number(keyword).value_or(0));
}

// Where a WCS's time is 0 (FITS Standard 4.0, section 9.2.2). NaN if the header does not say.
double epoch_of(const Header& header) {
  for (const std::string stem : {"MJDREF", "JDREF"}) {
    const double split = mjd_under(header, stem + "I") + header.number(stem + "F").value_or(0);
    const double mjd = std::isnan(split) ? mjd_under(header, stem) : split;
    if (mjd > 0) return mjd;
  }
  const std::string date = text_under(header, "DATEREF");
  const std::size_t parting = date.find('T');
  const double mjd = mjd_of_day(date.substr(0, parting)) +
                     (parting == date.npos ? 0 : part_of_day(date.substr(parting + 1)));
  return mjd > 0 ? mjd : NAN;
}

// At a place along an axis of time, which is numbered as in FITS. Empty without even steps.
std::optional<Date> date_along(const Header& header, const Axis& axis, Index number, Index place) {
  const auto keyword = [&](const char* stem) { return fmt::format("{}{}", stem, number); };
  const std::string type = word_of(header, keyword("CTYPE"));
  std::string unit = axis.unit;
  if (unit.empty()) unit = physical_unit(text_under(header, "TIMEUNIT"));
  if (unit.empty() && !type.empty()) unit = type == "mjd" ? "d" : "s";
  const auto seconds = seconds_in(unit);
  if (!axis.step || !seconds || type.find('-') != type.npos) return {};
  const double days = *seconds / kSecondsInDay;
  const double since_first = static_cast<double>(place) * *axis.step * days;
  if (!type.empty()) {
    const double first = header.number(keyword("CRVAL")).value_or(0) +
                         (1 - header.number(keyword("CRPIX")).value_or(0)) * *axis.step;
    if (const double epoch = epoch_of(header); epoch > 0)
      return Date{epoch + first * days + since_first};
    if (unit == "d" && first > kMjdOfEarliestPlates) return Date{as_mjd(first) + since_first};
  }
  Date date = date_of(header);
  date.mjd += since_first;
  return date;
}

}  // namespace

// Cards often hold the day alone, so the first that has a time of that day counts.
Date date_of(const Header& header) {
  if (const double mean = mjd_under(header, "MJD-AVG"); mean > 0 && header.number("NCOMBINE") > 1)
    return {mean};
  double whole = NAN;
  for (const std::string_view keyword : split(kMjdCards, ' ')) {
    const double mjd = mjd_under(header, keyword);
    if (mjd > std::floor(mjd) && !(std::abs(mjd - whole) >= 1)) return {mjd};
    if (std::isnan(whole)) whole = mjd;
  }
  std::string date;
  for (const std::string_view keyword : split(kDateCards, ' ')) {
    if (date.empty()) date = text_under(header, keyword);
  }
  const std::size_t parting = date.find_first_of("T ");
  const double day = mjd_of_day(date.substr(0, parting));
  std::vector<double> times;
  if (parting != date.npos) times.push_back(day + part_of_day(date.substr(parting + 1)));
  for (const std::string_view keyword : split(kTimeCards, ' ')) {
    times.push_back(day + time_under(header, keyword));
  }
  times.push_back(day + part_of_day(text_under(header, "EXPSTART")));
  for (const char* keyword : {"JD", "JD-OBS", "OBSJD", "MJD-AVG"})
    times.push_back(mjd_under(header, keyword));
  const double known = std::isnan(whole) ? day : whole;
  for (const std::string& card : header.cards()) {
    const std::string_view keyword = keyword_of(card);
    if (keyword.find("JD") == keyword.npos || keyword.find("END") != keyword.npos) continue;
    const double mjd = mjd_under(header, keyword);
    if (mjd > known && mjd < known + 1) times.push_back(mjd);
  }
  std::erase_if(times, [&](double mjd) { return std::isnan(mjd) || std::abs(mjd - whole) >= 1; });
  const auto timed = std::ranges::find_if(times, [](double mjd) { return mjd > std::floor(mjd); });
  if (!times.empty()) return {timed == times.end() ? times.front() : *timed};
  if (std::isfinite(whole) || date.empty()) return {whole};
  return {day, std::isnan(day) ? "DATE-OBS is not as in 2020-05-31T18:00:00, so mjd is NaN"
                               : "the header gives no time of day, so mjd is that of midnight"};
}

Date date_of(const Header& header, const Description& stack, Index frame) {
  if (const std::vector<double>& times = stack.frame_times; !times.empty()) {
    Date date = date_of(header);
    date.mjd += (times[frame] - times.front()) / kSecondsInDay;
    return date;
  }
  const auto axis = std::ranges::find(stack.axes, "t", &Axis::name);
  for (const FrameAxis& along : stack.frame_axes()) {
    if (along.name != "t") continue;
    if (auto date = date_along(header, *axis, stack.axes.end() - axis, along.place_of(frame)))
      return *date;
  }
  return {NAN, "the header gives no time for each plane, so mjd is NaN"};
}

void forget_date(Header& header) {
  std::vector<std::string> dated;
  for (const std::string& card : header.cards()) {
    const std::string_view keyword = keyword_of(card);
    const bool julian = keyword.find("JD") != keyword.npos && keyword.find("REF") == keyword.npos &&
                        mjd_under(header, keyword) > kMjdOfEarliestPlates;
    if (julian || is_among(keyword, kMjdCards) || is_among(keyword, kDateCards) ||
        is_among(keyword, kTimeCards) || is_among(keyword, "DATE-END EXPEND")) {
      dated.emplace_back(keyword);
    }
  }
  for (const std::string& keyword : dated) header.erase(keyword);
}

}  // namespace etendue::io
