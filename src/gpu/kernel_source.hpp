// Kernel text: the .cl files under src/, which the build embeds, and what is read from them.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "etendue/execution.hpp"

namespace etendue::gpu {

/// Every kernel file, by its path below src/.
const std::map<std::string_view, std::string_view>& kernel_files();

/// One file and the macros that specialise it. Specialise on window and kernel sizes, never on
/// the image's, or each new shape will cost a compilation.
struct Program {
  std::string file;
  std::map<std::string, std::string> macros = {};

  Program& define(const std::string& name, Index value);
  Program& define(const std::string& name, std::string value);

  friend bool operator==(const Program&, const Program&) = default;
  friend bool operator<(const Program& a, const Program& b) {
    return a.file != b.file ? a.file < b.file : a.macros < b.macros;
  }
};

/// The macros, the API's prelude and the file, with its `#include "path"` lines filled in.
std::string assemble(const Program& program, Backend api);

struct KernelParameter {
  std::string name;
  std::string type;  ///< "buffer" for any pointer, or else the scalar's type as written.
};

/// The parameters of `KERNEL void name(...)`.
std::vector<KernelParameter> parameters_of_kernel(std::string_view source, std::string_view name);

}  // namespace etendue::gpu
