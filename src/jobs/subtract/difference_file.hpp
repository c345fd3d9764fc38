// The parts of a subtraction's output.
#pragma once

#include <functional>

#include "etendue/io.hpp"
#include "etendue/subtract.hpp"

namespace etendue::jobs {

struct DifferenceMaps {
  SubtractOutputs outputs;
  Sink* score = nullptr;
};

struct FurtherMaps {
  bool score = true;
  bool matched = false;
};

/// Adds the maps, and writes the kernels. `with_results` adds the fit's cards to a header.
DifferenceMaps lay_out_difference(OutputFile& file, const ImageFile& science, const KernelFit& fit,
                                  FurtherMaps wanted,
                                  const std::function<Header(Header)>& with_results);

}  // namespace etendue::jobs
