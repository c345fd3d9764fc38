// A libFuzzer target for the parser that $ETENDUE_FUZZ names. scripts/fuzz builds and runs it. Any
// outcome but a result or an `Error` is a finding.
#include <png.h>
#include <sys/mman.h>
#include <zlib.h>

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <map>
#include <numeric>
#include <set>

#include "batch/job_list.hpp"
#include "batch/record.hpp"
#include "core/job.hpp"
#include "core/parameters.hpp"
#include "core/pixels.hpp"
#include "io/card.hpp"
#include "io/draft.hpp"
#include "io/fits/healpix.hpp"
#include "io/fits/tile_codecs.hpp"
#include "io/hdf5/filters.hpp"
#include "io/observation/dates.hpp"
#include "io/observation/filter_names.hpp"
#include "io/stacks/stack.hpp"
#include "io/tables/positions.hpp"
#include "sky/channels.hpp"
#include "sky/geometry.hpp"

#include "io/hdf5/hdf5.hpp"
#include "io/stacks/numbering.hpp"
#include "jobs/channels.hpp"
#include "jobs/subtract/kernel_file.hpp"
#include "jobs/survey/hotpants_flags.hpp"

namespace etendue {
namespace {

template <class Action>
void allow_errors(const Action& action) {
  try {
    action();
  } catch (const Error&) {
    return;
  }
}

// As a file, for as long as it lives.
struct InMemory {
  explicit InMemory(std::string_view bytes) { file.write(0, bytes.data(), std::ssize(bytes)); }
  fs::path path() const { return file.reopening_path(); }

  File file{memfd_create("input", 0), "input"};
};

std::unique_ptr<ImageFile> open_bytes(std::string_view bytes) {
  constexpr Index kMemory = 64 << 20;
  return open_image(
      InMemory(bytes).path(), {},
      {.as_stack = bytes.size() % 2 == 0, .as_volumes = bytes.size() % 3 != 0, .memory = kMemory});
}

void read_ends(const ImageFile& image) {
  const Shape shape = image.shape();
  if (shape.width > 1 << 16) return;
  const AnyImage row(PixelType::float64, shape.width, 1);
  image.read(0, 0, row.view());
  image.read(shape.frames - 1, shape.height - 1, row.view());
  image.description().frame_axes();
}

void fuzz_pixels(std::string_view bytes) {
  read_ends(*open_bytes(bytes));
}

// A PNG's chunks get the checksums that they need to be read.
void fuzz_pictures(std::string_view given) {
  constexpr std::size_t kSignatureBytes = 8;
  std::string bytes(given);
  auto* start = reinterpret_cast<unsigned char*>(bytes.data());
  for (std::size_t at = kSignatureBytes; given.starts_with("\x89PNG") && at + 12 <= bytes.size();) {
    const std::size_t length = png_get_uint_32(start + at);
    if (length > bytes.size() - at - 12) break;
    png_save_uint_32(start + at + 8 + length, crc32(0, start + at + 4, length + 4));
    at += length + 12;
  }
  fuzz_pixels(bytes);
}

void fuzz_healpix(std::string_view bytes) {
  if (const auto map = io::open_healpix(InMemory(bytes).path(), {}, {}, {})) read_ends(*map);
}

void fuzz_kernel(std::string_view bytes) {
  jobs::read_kernel("kernel", *open_bytes(bytes));
}

// HDF5 trusts a file's own structure, so that is kept sound. Each line gives a dataset's path, or
// an attribute's after '@', and then its shape and its value: a text or a number.
void add_hdf5_line(hid_t file, std::string_view line) {
  constexpr hsize_t kLongestAxis = 12;
  const std::vector<std::string_view> fields = split(line, ' ');
  if (fields.size() != 3) return;
  std::vector<hsize_t> lengths;
  for (const std::string_view word : split(fields[1], 'x')) {
    const auto length = parse_number<hsize_t>(word);
    if (length && lengths.size() < 4) lengths.push_back(std::min(*length, kLongestAxis));
  }
  const io::Hdf5Id space(
      H5Screate_simple(static_cast<int>(lengths.size()), lengths.data(), nullptr));
  const auto count = static_cast<std::size_t>(H5Sget_simple_extent_npoints(space));
  const auto number = parse_number<double>(fields[2]);
  const std::string text(fields[2]);
  const io::Hdf5Id type(H5Tcopy(number ? H5T_NATIVE_DOUBLE : H5T_C_S1));
  if (!number) H5Tset_size(type, H5T_VARIABLE);
  std::vector<double> numbers(count + 1);
  std::iota(numbers.begin(), numbers.end(), number.value_or(0));
  const std::vector<const char*> texts(count + 1, text.c_str());
  const void* values =
      number ? static_cast<const void*>(numbers.data()) : static_cast<const void*>(texts.data());
  const std::vector<std::string_view> names = split(fields[0], '@');
  const std::string path(names.front());
  if (names.size() > 1) {
    const std::string name(names[1]);
    const io::Hdf5Id attribute(H5Acreate_by_name(file, path.c_str(), name.c_str(), type, space,
                                                 H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    H5Awrite(attribute, type, values);
    return;
  }
  const io::Hdf5Id links(H5Pcreate(H5P_LINK_CREATE));
  H5Pset_create_intermediate_group(links, 1);
  const hid_t stored = number && *number == std::floor(*number) ? H5T_STD_I16LE : hid_t{type};
  const io::Hdf5Id dataset(
      H5Dcreate2(file, path.c_str(), stored, space, links, H5P_DEFAULT, H5P_DEFAULT));
  H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values);
}

void fuzz_nexus(std::string_view text) {
  const fs::path path = fs::temp_directory_path() / "fuzz.nxs";
  {
    const io::Hdf5Lock lock;
    const io::Hdf5Id file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    for (const std::string_view line : split(text, '\n')) add_hdf5_line(file, line);
  }
  read_ends(*open_image(path, {}, {.as_stack = text.size() % 2 == 0}));
}

void fuzz_record(std::string_view text) {
  const fs::path list = fs::temp_directory_path() / "fuzz-jobs";
  fs::create_directory(list.string() + ".done");
  std::ofstream(list.string() + ".done/entries") << text;
  batch::BatchRecord(list, {}).find(1, {}, {});
}

void fuzz_hotpants(std::string_view text) {
  std::vector<std::string> words;
  for (const std::string_view word : split(text, ' ')) words.emplace_back(word);
  jobs::HotpantsFlags().respell(words);
}

void fuzz_names(std::string_view text) {
  std::vector<std::string> names;
  for (const std::string_view name : split(text, ' ')) names.emplace_back(name);
  const std::set<std::string> given(names.begin(), names.end());
  io::sort_by_numbers(names);
  if (!std::ranges::is_permutation(names, given)) std::abort();
  io::numbering_gaps(names);
  io::is_smaller_as_a_real(names.front(), names.back());
  if (io::natural_less(names.front(), names.back()) &&
      io::natural_less(names.back(), names.front()))
    std::abort();
}

// The first bytes choose a tile's size, and the rest is the tile.
void fuzz_codecs(std::string_view text) {
  if (text.size() < 3) return;
  const io::Bytes packed = std::as_bytes(std::span(text.substr(3)));
  const Index width = 1 + (text[0] & 31);
  const Index height = 1 + (text[1] & 31);
  for (const PixelType type : {PixelType::uint8, PixelType::int16, PixelType::int32}) {
    io::decode_rice(packed, 1 + (text[2] & 63), AnyImage(type, width, height).view());
  }
  std::vector<std::uint8_t> plain(width * height);
  io::unpack_lzf({reinterpret_cast<const std::uint8_t*>(packed.data()), packed.size()}, plain);
  for (const H5Z_filter_t filter : {io::kLz4Filter, io::kBitshuffleFilter, io::kBloscFilter,
                                    io::kZstdFilter, H5Z_filter_t{H5Z_FILTER_DEFLATE}}) {
    const auto choice = static_cast<unsigned char>(text[2]);
    io::undo_filter({filter, {0, 0, 1U + choice % 8, 0, choice / 8 % 4U}}, packed,
                    std::as_writable_bytes(std::span(plain)));
  }
  std::vector<std::int32_t> levels(width * height);
  io::decode_plio(packed, levels);
  io::decode_hcompress(packed, text[2] < 0, Image<Index>(width, height).view());
}

// Whatever header can be read can be written in each form, and read again.
void write_header(const Header& header) {
  for (const char* name : {"fuzz.fits", "fuzz.tif", "fuzz.h5"}) {
    const auto path = std::filesystem::temp_directory_path() / name;
    const auto output = create_output(path, IfExists::replace);
    output->add_image({}, {1, 1}, PixelType::uint8, header);
    output->commit();
    open_image(path);
  }
}

void fuzz_cards(std::string_view bytes) {
  fuzz_pixels(bytes);
  const auto image = open_bytes(bytes);
  Header copy;
  for (const io::Attribute& attribute : io::attributes_of(image->header())) {
    io::add_attribute(copy, attribute);
  }
  try {
    if (std::hash<std::string_view>{}(bytes) % 8 == 0)
      write_header(image->header());  // It is slow.
  } catch (const Error&) {
    std::abort();
  }
  io::date_of(image->header());
  io::band_of(io::filter_of(image->header()));
  sky::channel_axis(*image);
  sky::grid_difference(image->header(), copy, image->shape());
  sky::length_in_pixels("ksz", "90arcsec", image->header());
}

void fuzz_flags(std::string_view text) {
  enum class Choice { one, two } choice{};
  bool flag = false;
  int integer = 0;
  std::optional<double> number;
  std::vector<double> numbers;
  const Parameters table = {{choice, {.name = "choice", .choices = {"one", "two"}}},
                            {flag, {"flag"}},
                            {integer, {"integer", 0, "", "", -5, 1000}},
                            {number, {"number"}},
                            {numbers, {"numbers"}}};
  for (const Parameter& parameter : table) allow_errors([&] { parameter.parse(text); });
  allow_errors([&] { parse_memory(text); });
  allow_errors([&] { Device::parse(text); });
  allow_errors([&] { sky::length_in_pixels("ksz", text, {}); });
  allow_errors([&] { jobs::parse_channels(text, "channels", 100); });
}

}  // namespace
}  // namespace etendue

// wcslib loses two small matrices over a distortion whose cards are broken.
extern "C" const char* __lsan_default_suppressions() {
  return "leak:linset\n";
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace etendue;
  static const std::map<std::string, void (*)(std::string_view)> parsers = {
      {"cards", fuzz_cards},
      {"tiles", fuzz_pixels},
      {"codecs", fuzz_codecs},
      {"npy", fuzz_pixels},
      {"tiff", fuzz_pixels},
      {"pictures", fuzz_pictures},
      {"nexus", fuzz_nexus},
      {"healpix", fuzz_healpix},
      {"kernel", fuzz_kernel},
      {"flags", fuzz_flags},
      {"hotpants", fuzz_hotpants},
      {"names", fuzz_names},
      {"record", fuzz_record},
      {"positions",
       [](std::string_view text) { io::parse_positions(text, io::OtherColumns::kept); }},
      {"jobs", [](std::string_view text) { batch::parse_job_list(text); }},
  };
  static const auto parser = parsers.at(std::getenv("ETENDUE_FUZZ"));
  allow_errors([&] { parser({reinterpret_cast<const char*>(data), size}); });
  return 0;
}
