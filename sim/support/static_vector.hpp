#pragma once

#include <boost/container/static_vector.hpp>

#include <cstddef>

namespace layersim {

/// Inline storage, for paths that must not allocate.
template <class Value, std::size_t Capacity>
using StaticVector = boost::container::static_vector<Value, Capacity>;

}  // namespace layersim
