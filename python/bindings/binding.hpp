// What the bindings share. The Python package allocates results, and arrays arrive here as
// [frame, y, x].
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <optional>
#include <vector>

#include "core/parameters.hpp"
#include "etendue/execution.hpp"
#include "etendue/stream.hpp"

namespace etendue::python {

namespace nb = nanobind;

// These may lie on a CUDA device: reach their pixels through `source_of` and `sink_of`.
// An input's rows may lie anywhere, and be of either byte order.
struct InputArray : nb::ndarray<nb::ro, nb::ndim<3>> {
  using Plain = ndarray;
  bool swapped = false;
  void* stream = nullptr;  ///< The caller's, for an array on a GPU.
};
struct OutputArray : nb::ndarray<nb::ndim<3>, nb::c_contig> {
  using Plain = ndarray;
  void* stream = nullptr;
};

/// Takes a `GpuArray` of the Python package where it lies. False for any other object.
bool take_from_device(nb::handle given, InputArray& array) noexcept;
bool take_from_device(nb::handle given, OutputArray& array) noexcept;

/// Null for None. The array must outlive the result. While that of a GPU's array lives, work runs
/// on the caller's stream, so it should not outlive the call.
std::unique_ptr<Source> source_of(const std::optional<InputArray>& array);
std::unique_ptr<Sink> sink_of(const std::optional<OutputArray>& array);

/// The same, for a source that keeps its array alive.
std::shared_ptr<const Source> shared_source_of(const InputArray& array);

PixelType pixel_type_from(nb::dlpack::dtype dtype);

/// A new two-dimensional NumPy array with a copy of the pixels.
nb::object copy_to_array(ConstAnyView pixels);

/// What is of no kind that a parameter takes becomes its text, for the message.
ParameterValue parameter_from(nb::handle given);

/// Sets parameters from keywords. An unknown one is a TypeError.
void assign(const Parameters& table, const nb::dict& keywords);

/// A (name, default, help, type) tuple for each parameter.
nb::list describe(const Parameters& table);

template <class Options>
Options options_from(const nb::dict& keywords) {
  Options options;
  assign(parameters_of(options), keywords);
  return options;
}

/// Adds `bind` to what the module runs when it is imported.
struct Registration {
  explicit Registration(void (*bind)(nb::module_&)) { all().push_back(bind); }

  static std::vector<void (*)(nb::module_&)>& all() {
    static std::vector<void (*)(nb::module_&)> binders;
    return binders;
  }
};

}  // namespace etendue::python

// DLPack knows no byte order, so a swapped array passes as a native one, with a note.
template <>
struct nanobind::detail::type_caster<etendue::python::InputArray> {
  using Plain = etendue::python::InputArray::Plain;
  NB_TYPE_CASTER(etendue::python::InputArray, const_name("array"))

  template <class Flags>
  bool from_python(handle given, Flags flags, cleanup_list* cleanup) noexcept {
    if (take_from_device(given, value)) return true;
    object array = borrow(given);
    const object type = getattr(given, "dtype", none());
    value.swapped = getattr(type, "isnative", none()).is(Py_False);
    if (value.swapped) array = given.attr("view")(type.attr("newbyteorder")());
    make_caster<Plain> plain;
    if (!plain.from_python(array, flags, cleanup)) return false;
    static_cast<Plain&>(value) = std::move(plain.value);
    return true;
  }
};

template <>
struct nanobind::detail::type_caster<etendue::python::OutputArray> {
  using Plain = etendue::python::OutputArray::Plain;
  NB_TYPE_CASTER(etendue::python::OutputArray, const_name("array"))

  template <class Flags>
  bool from_python(handle given, Flags flags, cleanup_list* cleanup) noexcept {
    if (take_from_device(given, value)) return true;
    make_caster<Plain> plain;
    if (!plain.from_python(given, flags, cleanup)) return false;
    static_cast<Plain&>(value) = std::move(plain.value);
    return true;
  }
};
