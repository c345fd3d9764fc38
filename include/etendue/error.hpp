// The exceptions that Etendue throws. The kind says whose fault it is; the text is one line
// that names the cause.
#pragma once

#include <stdexcept>

namespace etendue {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A parameter is out of range, or parameters contradict each other.
class ArgumentError : public Error {
 public:
  using Error::Error;
};

/// The pixels cannot give a result that can be trusted.
class DataError : public Error {
 public:
  using Error::Error;
};

/// A file cannot be read or written.
class FileError : public Error {
 public:
  using Error::Error;
};

/// A device is absent, or has failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

}  // namespace etendue
