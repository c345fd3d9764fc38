// HDF5 output. The library lays out contiguous datasets and their attributes, and is then closed;
// threads write the pixels straight to their places. A table waits in a spool file until its
// length is known.
#include <fmt/format.h>

#include <algorithm>
#include <list>

#include "core/text.hpp"
#include "io/card.hpp"
#include "io/description.hpp"
#include "io/fits/lookup_tables.hpp"
#include "io/formats.hpp"
#include "io/hdf5/nexus.hpp"

namespace etendue::io {
namespace {

class Hdf5Table final : public TableSink {
 public:
  Hdf5Table(std::string table_name, std::vector<Column> table_columns, Header metadata,
            std::unique_ptr<File> file)
      : name(std::move(table_name)),
        columns(std::move(table_columns)),
        row_bytes(record_bytes(columns)),
        header(std::move(metadata)),
        spool(std::move(file)) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (!columns[i].unit.empty()) header.set(fmt::format("TUNIT{}", i + 1), columns[i].unit);
    }
  }

  void append(std::span<const ConstAnyView> values) override {
    pack_records(columns, values, convert, [&](View<const std::byte> records) {
      spool->write(rows * row_bytes, records.data, records.height * row_bytes);
      rows += records.height;
    });
  }

  std::string name;
  std::vector<Column> columns;
  Index row_bytes;
  Header header;
  std::unique_ptr<File> spool;
  Index rows = 0;
};

class Hdf5Output final : public OutputFile {
 public:
  Hdf5Output(const fs::path& path, IfExists if_exists)
      : draft_(path, if_exists), nexus_(has_nexus_extension(path)) {
    make_room(0, {});
    const Hdf5Lock lock;
    const Hdf5Id properties = own(H5Pcreate(H5P_FILE_CREATE));
    check(H5Pset_link_creation_order(properties, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED));
    check(H5Fclose(
        check(H5Fcreate(draft_name_.c_str(), H5F_ACC_TRUNC, properties, unlocked_access()))));
  }

  Sink& add_image(const std::string& name, const Axes& axes, PixelType type,
                  const Header& header) override {
    const Index bytes = output_bytes(axes, type);
    const std::string path = claim(name.empty() ? "data" : name);
    const Hdf5Lock lock;
    const bool main = images_.empty() && bytes > 0;
    Header kept = fitted_to(axes, header);
    forget_lookup_tables(kept);
    if (main) {
      signal_ = path;
      main_ = describe(kept, axes);
      sample_ = kept.text("OBJECT").value_or("");
    }
    for (const std::string_view keyword : kFrameCards) kept.erase(keyword);
    const Index offset = add_dataset(path, axes, hdf5_type(type), bytes, kept, main);
    return images_.emplace_back(draft_.file(), offset, axes, type);
  }

  TableSink& add_table(const std::string& name, const std::vector<Column>& columns,
                       const Header& header) override {
    return tables_.emplace_back(claim(name.empty() ? "table" : name), columns, header,
                                draft_.make_spool());
  }

  void commit() override {
    if (nexus_ && is_nexus_scan(plot())) main_.frame_keys.resize(main_.axes[0].length);
    add_list("image_key", main_.frame_keys, {});
    add_list("rotation_angle", main_.frame_angles, "degree");
    add_list("time", main_.frame_times, "s");
    add_list("count_time", main_.frame_exposures, "s");
    for (Hdf5Table& table : tables_) {
      copy_contents(*table.spool, draft_.file(), place(table));
      table.spool.reset();
    }
    if (nexus_) add_groups(write_nexus_groups);
    if ((has_part("data_white") || has_part("data_dark")) && !has_part("exchange")) {
      add_groups(write_exchange_group);
    }
    draft_.commit();
  }

 private:
  template <class Status>
  Status check(Status status) const {
    if (status < 0) throw file_error("write", draft_.file().name(), hdf5_cause());
    return status;
  }

  Hdf5Id own(hid_t id) const { return Hdf5Id(check(id)); }

  // No one else knows the draft's name, and some network disks have no locks.
  Hdf5Id unlocked_access() const {
    Hdf5Id access = own(H5Pcreate(H5P_FILE_ACCESS));
    check(H5Pset_file_locking(access, false, true));
    return access;
  }

  bool has_part(const std::string& name) const {
    return std::count(names_.begin(), names_.end(), name) > 0;
  }

  // A value for each frame, unless the caller has written such a list.
  template <class T>
  void add_list(const std::string& name, const std::vector<T>& values, const std::string& unit) {
    if (values.empty() || has_part(name)) return;
    Header header;
    if (!unit.empty()) add_attribute(header, {"units", unit});
    add_image(name, {std::ssize(values)}, pixel_type_of<T>(), header)
        .write(0, 0, View<const T>{values.data(), std::ssize(values), 1});
  }

  NexusPlot plot() const { return {names_, signal_, main_, sample_}; }

  void add_groups(decltype(&write_nexus_groups) write) const {
    Index bytes = 48 << 10;
    for (const Axis& axis : main_.axes) bytes += axis.length * Index{sizeof(double)};
    draft_.file().reserve(draft_.file().size(), bytes);  // As in `make_room`.
    const Hdf5Lock lock;
    Hdf5Id file = own(H5Fopen(draft_name_.c_str(), H5F_ACC_RDWR, unlocked_access()));
    write(file, plot(), draft_.file().name());
    check(H5Fclose(file.release()));
  }

  std::string claim(const std::string& name) {
    if (name.find('/') != std::string::npos || has_part(name) || (nexus_ && name == kNexusEntry)) {
      throw ArgumentError(fmt::format("'{}' cannot name another part of an HDF5 file", name));
    }
    return names_.emplace_back(name);
  }

  // After failing to close a file on a full disk, HDF5 crashes at exit. So take the space for its
  // metadata first, which may go before or after the `bytes` of data. It trims what is left over.
  void make_room(Index bytes, const Header& header) const {
    const Index room = (32 << 10) + 512 * std::ssize(header.cards());
    const Index end = draft_.file().size();
    draft_.file().reserve(end, room);
    draft_.file().reserve(end + bytes, 2 * room);
  }

  Hdf5Id text_type(Index bytes) const {
    Hdf5Id type = own(H5Tcopy(H5T_C_S1));
    check(H5Tset_size(type, bytes));
    check(H5Tset_strpad(type, H5T_STR_NULLPAD));
    check(H5Tset_cset(type, H5T_CSET_UTF8));
    return type;
  }

  Index place(const Hdf5Table& table) const {
    const Hdf5Lock lock;
    const Hdf5Id record = own(H5Tcreate(H5T_COMPOUND, table.row_bytes));
    Index offset = 0;
    for (const Column& column : table.columns) {
      const hsize_t repeat = column.repeat;
      const hid_t value = hdf5_type(column.type);
      const Hdf5Id field =
          column.text ? text_type(column.repeat)
                      : own(repeat == 1 ? H5Tcopy(value) : H5Tarray_create2(value, 1, &repeat));
      check(H5Tinsert(record, column.name.c_str(), offset, field));
      offset += column.repeat * size_of(column.type);
    }
    return add_dataset(table.name, {table.rows}, record, table.rows * table.row_bytes, table.header,
                       false);
  }

  // Returns where its data go.
  Index add_dataset(const std::string& name, const Axes& axes, hid_t type, Index bytes,
                    const Header& header, bool main) const {
    make_room(bytes, header);
    Hdf5Id file = own(H5Fopen(draft_name_.c_str(), H5F_ACC_RDWR, unlocked_access()));
    const std::vector<hsize_t> lengths(axes.begin(), axes.end());
    const Hdf5Id space =
        own(axes.empty() ? H5Screate(H5S_NULL)
                         : H5Screate_simple(std::ssize(axes), lengths.data(), nullptr));
    const Hdf5Id properties = own(H5Pcreate(H5P_DATASET_CREATE));
    check(H5Pset_alloc_time(properties, H5D_ALLOC_TIME_EARLY));
    check(H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER));
    check(H5Pset_obj_track_times(properties, false));
    check(H5Pset_attr_creation_order(properties, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED));
    Hdf5Id dataset =
        own(H5Dcreate2(file, name.c_str(), type, space, H5P_DEFAULT, properties, H5P_DEFAULT));
    for (const Attribute& attribute : attributes_of(header)) write_attribute(dataset, attribute);
    if (main) write_attribute(file, {"signal", name});  // NeXus's way to name the main dataset.
    const auto offset = bytes == 0 ? 0 : check(static_cast<Index>(H5Dget_offset(dataset)));
    check(H5Dclose(dataset.release()));
    check(H5Fclose(file.release()));
    return offset;
  }

  void write_attribute(hid_t owner, const Attribute& attribute) const {
    Hdf5Id type;
    const void* value =
        std::visit([](const auto& held) -> const void* { return &held; }, attribute.value);
    const char* characters = nullptr;
    if (const auto* text = std::get_if<std::string>(&attribute.value)) {
      type = own(H5Tcopy(H5T_C_S1));
      check(H5Tset_size(type, H5T_VARIABLE));
      check(H5Tset_cset(type, H5T_CSET_UTF8));
      characters = text->c_str();
      value = static_cast<const void*>(&characters);
    } else if (std::holds_alternative<bool>(attribute.value)) {
      type = own(H5Tenum_create(H5T_STD_I8LE));  // As h5py stores a bool.
      for (const bool flag : {false, true})
        check(H5Tenum_insert(type, flag ? "TRUE" : "FALSE", &flag));
    } else {
      const bool real = std::holds_alternative<double>(attribute.value);
      type = own(H5Tcopy(hdf5_type(real ? PixelType::float64 : PixelType::int64)));
    }
    const Hdf5Id created = own(H5Acreate2(owner, attribute.name.c_str(), type,
                                          own(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT));
    check(H5Awrite(created, type, value));
  }

  Draft draft_;
  bool nexus_;
  std::string signal_;
  Description main_;
  std::string sample_;
  fs::path draft_name_ = draft_.temporary_path();
  std::vector<std::string> names_;
  std::list<PlainSink> images_;
  std::list<Hdf5Table> tables_;
};

}  // namespace

std::unique_ptr<OutputFile> create_hdf5(const fs::path& path, IfExists if_exists) {
  return std::make_unique<Hdf5Output>(path, if_exists);
}

}  // namespace etendue::io
