// HOG over Dask's chunks. Outlines and sums are plain tuples, so that they pickle.
#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>

#include "binding.hpp"
#include "hog/options.hpp"
#include "hog/parts.hpp"
#include "hog/significance/significance.hpp"

namespace etendue::python {
namespace {

using gradients::Moments;
using gradients::Outline;
using gradients::PartSums;

// Width, height, the frames of each input, the field, whether there are weights, and the options.
using OutlineTuple = std::tuple<Index, Index, Index, Index, int, bool, nb::dict>;
using SumsArray = nb::ndarray<const double, nb::c_contig>;
using SumsTuple = std::tuple<double, std::array<std::vector<double>, 2>, SumsArray, SumsArray,
                             SumsArray, SumsArray>;

Outline outline_from(const OutlineTuple& given) {
  const auto& [width, height, first, second, field, weighted, keywords] = given;
  return {{width, height, first},
          second,
          static_cast<HogField>(field),
          weighted,
          options_from<HogOptions>(keywords)};
}

PartSums sums_from(const SumsTuple& given) {
  const auto& [weight, offsets, sums, cells, first, second] = given;
  const auto moments = [](const SumsArray& array) {
    std::vector<Moments> all;
    for (const double* at = array.data(); at < array.data() + array.size(); at += 3) {
      all.push_back({at[0], at[1], at[2]});
    }
    return all;
  };
  return {weight,
          offsets,
          {sums.data(), sums.data() + sums.size()},
          {cells.data(), cells.data() + cells.size()},
          {moments(first), moments(second)}};
}

nb::tuple tuple_of_sums(const PartSums& part) {
  const auto array = [](const std::vector<double>& values) {
    return copy_to_array(View<const double>{values.data(), std::ssize(values), 1});
  };
  const auto moments = [&](const std::vector<Moments>& all) {
    std::vector<double> numbers;
    for (const auto [cos, sin, count] : all) numbers.insert(numbers.end(), {cos, sin, count});
    return array(numbers);
  };
  return nb::make_tuple(part.weight, part.offsets, array(part.sums), array(part.cells),
                        moments(part.moments[0]), moments(part.moments[1]));
}

// `maps` are the first input and its mask, the second and its mask, the partner and the weights.
nb::tuple run_hog_part(const OutlineTuple& given,
                       const std::vector<std::optional<InputArray>>& maps, double weight, Index x,
                       Index y, const Execution& execution) {
  const Outline outline = outline_from(given);
  std::vector<std::unique_ptr<Source>> sources;
  const auto map = [&](std::size_t i) { return sources.emplace_back(source_of(maps.at(i))).get(); };
  const HogInputs inputs{{map(0), map(1)}, {map(2), map(3)}, outline.field, map(4), weight, map(5)};
  PartSums sums;
  {
    const nb::gil_scoped_release released;
    sums = gradients::sum_part(outline, inputs, x, y, execution);
  }
  return tuple_of_sums(sums);
}

nb::tuple finish_hog_parts(const OutlineTuple& outline, const SumsTuple& total) {
  const HogResult result = gradients::result_of(outline_from(outline), sums_from(total));
  nb::dict planes;
  for (const HogStatistic& each : result.statistics) {
    planes[each.name.c_str()] =
        copy_to_array(View<const double>{each.values.data(), result.channels2, result.channels1});
  }
  return nb::make_tuple(planes, result.sigma);
}

const Registration kHogParts([](nb::module_& module) {
  module.def("hog_halo",
             [](const OutlineTuple& outline) { return gradients::halo_of(outline_from(outline)); });
  module.def("hog_part", &run_hog_part);
  module.def("hog_add", [](const SumsTuple& one, const SumsTuple& other) {
    return tuple_of_sums(gradients::add_parts(sums_from(one), sums_from(other)));
  });
  module.def("hog_peak", [](const std::vector<double>& plane, Index channels2, bool either_sign) {
    const HogPeak peak = gradients::find_peak(plane, channels2, either_sign);
    return nb::make_tuple(peak.channel1, peak.channel2, peak.p_value);
  });
  module.def("hog_finish", &finish_hog_parts);
});

}  // namespace
}  // namespace etendue::python
