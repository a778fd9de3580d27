#pragma once

#include <iosfwd>
#include <string>

namespace layersim::onnx {

/// The encoded model without the data of its large tensors, which is skipped by seeking. mmap would raise the resident
/// size: the kernel maps cached pages up to 2 MiB at a time, and reads ahead around the others.
std::string strip_weights(std::streambuf& model);

}  // namespace layersim::onnx
