#include "jobs/held_files.hpp"

#include <fmt/format.h>

#include <system_error>
#include <thread>

#include "core/pixels.hpp"
#include "gpu/resident.hpp"
#include "io/fits/chips.hpp"
#include "io/raster.hpp"

namespace etendue::jobs {
namespace {

class HeldImage final : public ImageFile, public gpu::MaybeResident {
 public:
  HeldImage(const ImagePart& part, std::vector<std::string> chips)
      : part_(part), chips_(std::move(chips)) {}

  Shape shape() const override { return part_.pixels->shape(); }
  const Axes& axes() const override { return part_.axes; }
  const Header& header() const override { return part_.header; }
  std::string part() const override { return part_.name; }
  std::vector<std::string> chips() const override { return chips_; }
  PixelType type() const override { return part_.pixels->type(); }

  void read(Index frame, Index first_row, AnyView rows) const override {
    part_.pixels->read(frame, first_row, rows);
  }
  std::optional<ConstAnyView> in_memory(Index frame) const override {
    return part_.pixels->in_memory(frame);
  }
  const gpu::ResidentPixels* resident() const override {
    return gpu::resident_pixels(*part_.pixels);
  }

 private:
  const ImagePart& part_;
  std::vector<std::string> chips_;
};

// Its images as a FITS file would list them. A name may end in a version, as in "SCI,2".
std::vector<io::FitsHdu> hdus_of(const MemoryFile& file) {
  std::vector<io::FitsHdu> hdus;
  for (std::size_t i = 0; i < file.parts.size(); ++i) {
    const auto* image = std::get_if<ImagePart>(&file.parts[i]);
    if (!image) continue;
    io::FitsHdu& hdu = hdus.emplace_back(static_cast<int>(i), image->axes);
    const std::size_t comma = image->name.rfind(',');
    if (!image->name.empty()) hdu.cards.set("EXTNAME", image->name.substr(0, comma));
    if (comma != std::string::npos) hdu.cards.set("EXTVER", image->name.substr(comma + 1));
  }
  return hdus;
}

class NoSink final : public Sink {
 public:
  void write(Index /*frame*/, Index /*first_row*/, ConstAnyView /*rows*/) override {}
};

ImageStore on_heap(const Shape& shape, PixelType type) {
  struct Pixels {
    AnyImage image;
    Index frames;
    MemorySink sink{image.view(), frames};
    MemorySource source{image.view(), frames};
  };
  const std::shared_ptr<Pixels> pixels(
      new Pixels{AnyImage(type, shape.width, shape.height * shape.frames), shape.frames});
  return {{pixels, &pixels->sink}, {pixels, &pixels->source}};
}

void touch_pages(const std::stop_token& stop, const std::vector<AnyView>& frames) {
  constexpr Index kPage = 4096;
  for (const AnyView frame : frames) {
    for (Index at = 0; at < frame.height * frame.pitch && !stop.stop_requested(); at += kPage) {
      frame.data[at] = {};
    }
  }
}

}  // namespace

class HeldFiles::Output final : public OutputFile {
 public:
  Output(HeldFiles& owner, std::string flag, std::optional<Shape> stack)
      : owner_(owner), flag_(std::move(flag)), stack_(stack) {}

  Sink& add_image(const std::string& name, const Axes& axes, PixelType type,
                  const Header& header) override {
    const Shape shape = stack_ && file_.parts.empty() ? *stack_ : io::shape_of(axes);
    const ImageStore store = owner_.take(shape, type, {flag_, file_.parts.size()});
    file_.parts.emplace_back(ImagePart{name, axes, header, store.source});
    return *store.sink;
  }

  TableSink& add_table(const std::string& name, const std::vector<Column>& columns,
                       const Header& header) override {
    TablePart part{name, columns, header, 0, std::vector<std::vector<std::byte>>(columns.size())};
    file_.parts.emplace_back(TablePart{});
    return tables_.try_emplace(file_.parts.size() - 1, std::move(part)).first->second;
  }

  void commit() override {
    for (auto& [place, table] : tables_) file_.parts[place] = std::move(table.part);
    const std::lock_guard lock(owner_.mutex_);
    owner_.outputs_[flag_] = std::move(file_);
  }

 private:
  class Table final : public TableSink {
   public:
    explicit Table(TablePart part) : part(std::move(part)) {}

    void append(std::span<const ConstAnyView> columns) override {
      for (std::size_t i = 0; i < part.columns.size(); ++i) {
        const Column& column = part.columns[i];
        std::vector<std::byte>& values = part.values[i];
        const std::size_t end = values.size();
        values.resize(end + columns[i].height * column.repeat * size_of(column.type));
        convert(columns[i],
                AnyView(values.data() + end, column.type, column.repeat, columns[i].height));
      }
      part.rows += columns.front().height;
    }

    TablePart part;
  };

  HeldFiles& owner_;
  std::string flag_;
  std::optional<Shape> stack_;
  MemoryFile file_;
  std::map<std::size_t, Table> tables_;
};

std::string HeldFiles::add_input(const JobInput& input, std::string_view role) {
  const auto* path = std::get_if<std::filesystem::path>(&input.file);
  std::string name = path ? fmt::format("{}[{}]", path->string(), input.part)
                          : fmt::format("'{}'", input.label.empty() ? role : input.label);
  while (!path && inputs_.contains(name)) name += '+';
  inputs_[name] = &input;
  return name;
}

std::string HeldFiles::path_of(const std::string& name) const {
  const auto* path = std::get_if<std::filesystem::path>(&inputs_.at(name)->file);
  return path ? path->string() : "";
}

std::string HeldFiles::part_of(const std::string& name, const std::string& otherwise) const {
  const JobInput& input = *inputs_.at(name);
  const auto* file = std::get_if<MemoryFile>(&input.file);
  return !input.part.empty() || (file && file->parts.size() == 1) ? input.part : otherwise;
}

std::unique_ptr<ImageFile> HeldFiles::open(const std::string& name, const std::string& part) const {
  const MemoryFile& file = std::get<MemoryFile>(inputs_.at(name)->file);
  const std::vector<io::FitsHdu> hdus = hdus_of(file);
  const auto found = std::ranges::find_if(
      hdus, [&](const io::FitsHdu& hdu) { return part.empty() || hdu.is_called(part); });
  if (found == hdus.end()) throw FileError(fmt::format("{} has no image called '{}'", name, part));
  const auto& image = std::get<ImagePart>(file.parts[found->index]);
  if (!image.pixels || (image.pixels->shape() != io::shape_of(image.axes) &&
                        image.pixels->shape() != io::stack_shape_of(image.axes))) {
    throw ArgumentError(fmt::format("the pixels of {} do not have its axes", name));
  }
  std::vector<std::string> chips = io::chips_like(*found, hdus);
  if (chips.size() < 2 || (image.name.empty() && found->index == 0)) chips.clear();
  return std::make_unique<HeldImage>(image, std::move(chips));
}

std::string HeldFiles::name_for(std::string_view flag) {
  return fmt::format("<{}>", flag);
}

bool HeldFiles::is_output(std::string_view name) {
  return name.starts_with('<') && name.ends_with('>');
}

std::unique_ptr<OutputFile> HeldFiles::create(const std::string& name, std::optional<Shape> stack) {
  return std::make_unique<Output>(*this, name.substr(1, name.size() - 2), stack);
}

HeldFiles::Store& HeldFiles::allocate(const Shape& shape, PixelType type) {
  ImageStore image = only_check()        ? ImageStore{std::make_shared<NoSink>(), nullptr}
                     : request_.allocate ? request_.allocate(shape, type)
                                         : on_heap(shape, type);
  return stores_.emplace_back(Store{shape, type, std::move(image)});
}

ImageStore HeldFiles::take(const Shape& shape, PixelType type, Place place) {
  const std::lock_guard lock(mutex_);
  const auto ready = std::ranges::find_if(stores_, [&](const Store& store) {
    return !store.place && store.shape == shape && store.type == type;
  });
  Store& store = ready == stores_.end() ? allocate(shape, type) : *ready;
  store.place = std::move(place);
  return store.image;
}

std::optional<HeldFiles::Place> HeldFiles::place_of(const Sink& sink) const {
  const std::lock_guard lock(mutex_);
  for (const Store& store : stores_) {
    if (store.image.sink.get() == &sink) return store.place;
  }
  return std::nullopt;
}

const Source& HeldFiles::pixels_at(const Place& place) const {
  const std::lock_guard lock(mutex_);
  for (const Store& store : stores_) {
    if (store.place == place) return *store.image.source;
  }
  return *std::get<ImagePart>(outputs_.at(place.flag).parts.at(place.part)).pixels;
}

std::shared_ptr<void> HeldFiles::prepare(const Shape& shape, std::span<const PixelType> types) {
  const std::lock_guard lock(mutex_);
  std::vector<AnyView> frames;
  for (const PixelType type : types) {
    if (const auto frame = allocate(shape, type).image.sink->in_memory(0)) frames.push_back(*frame);
  }
  try {
    return frames.empty() ? nullptr : std::make_shared<std::jthread>(touch_pages, frames);
  } catch (const std::system_error&) {
    return nullptr;  // At the system's limit on threads, the pages wait for their first real use.
  }
}

}  // namespace etendue::jobs
