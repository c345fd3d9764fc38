// Names and headers on their way to and from Python.
#pragma once

#include <filesystem>

#include "binding.hpp"
#include "etendue/io.hpp"
#include "io/card.hpp"

namespace etendue::python {

/// Names of files travel as bytes, so that any name works.
inline std::string name_from(const nb::bytes& name) {
  return {name.c_str(), name.size()};
}

/// For text that may hold such a name.
inline nb::object decoded(const std::string& text) {
  return nb::steal(PyUnicode_DecodeFSDefaultAndSize(text.data(), std::ssize(text)));
}

/// A header travels as 80 characters for each card. Each of its extensions follows a NUL, in hex.
inline Header header_from(const std::string& text) {
  Header header;
  std::size_t end = std::min(text.find('\0'), text.size());
  for (std::size_t at = 0; at < end; at += io::kCardLength) {
    header.append(text.substr(at, std::min<std::size_t>(io::kCardLength, end - at)));
  }
  Header::Extensions extensions;
  for (std::size_t at = end + 1; at < text.size(); at = end + 1) {
    end = std::min(text.find('\0', at), text.size());
    const nb::handle type(reinterpret_cast<PyObject*>(&PyBytes_Type));
    const auto bytes = nb::cast<nb::bytes>(type.attr("fromhex")(text.substr(at, end - at)));
    extensions.push_back(std::make_shared<const std::string>(bytes.c_str(), bytes.size()));
  }
  header.set_extensions(std::move(extensions));
  return header;
}

inline std::string cards_of(const Header& header) {
  std::string text;
  for (const std::string& card : header.cards()) text += card;
  for (const auto& each : header.extensions()) {
    text += '\0' + nb::cast<std::string>(nb::bytes(each->data(), each->size()).attr("hex")());
  }
  return text;
}

inline IfExists if_exists_for(bool overwrite) {
  return overwrite ? IfExists::replace : IfExists::fail;
}

}  // namespace etendue::python
