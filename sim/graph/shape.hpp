#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace layersim {

constexpr std::size_t kMaxRank = 8;
/// The maximum element count of a tensor. Counts up to this are exact as doubles.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 53;

/// The sizes of a tensor's axes, stored inline. A scalar has none.
class Shape {
public:
    Shape() = default;
    Shape(std::initializer_list<std::int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
    explicit Shape(std::span<const std::int64_t> sizes) {
        for (const std::int64_t size : sizes) push_back(size);
    }

    /// Throws an InputError past `kMaxRank`.
    void push_back(std::int64_t size) {
        if (rank_ == kMaxRank) throw_rank_error();
        sizes_[rank_++] = size;
    }

    [[nodiscard]] std::size_t rank() const { return rank_; }
    std::int64_t& operator[](std::size_t axis) { return sizes_[axis]; }
    std::int64_t operator[](std::size_t axis) const { return sizes_[axis]; }
    std::int64_t& back() { return sizes_[rank_ - 1]; }
    [[nodiscard]] std::int64_t back() const { return sizes_[rank_ - 1]; }
    [[nodiscard]] const std::int64_t* begin() const { return sizes_.data(); }
    [[nodiscard]] const std::int64_t* end() const { return sizes_.data() + rank_; }

    /// The index of an axis that counts from the end when negative. Throws an InputError if it is out of range.
    [[nodiscard]] std::size_t normalize_axis(std::int64_t axis) const;

    /// The product of the sizes of axes [first, last).
    [[nodiscard]] double elements(std::size_t first = 0, std::size_t last = kMaxRank) const {
        double product = 1;
        for (std::size_t axis = first; axis < std::min(last, rank_); ++axis) {
            product *= static_cast<double>(sizes_[axis]);
        }
        return product;
    }

    bool operator==(const Shape& other) const { return std::equal(begin(), end(), other.begin(), other.end()); }

private:
    [[noreturn]] static void throw_rank_error();

    std::array<std::int64_t, kMaxRank> sizes_{};
    std::size_t rank_ = 0;
};

/// "1x3x224x224", or "scalar".
std::string to_string(const Shape& shape);
/// Throws an InputError for a negative size or more than `kMaxElements`.
void check_shape_size(const Shape& shape);
/// NumPy's broadcast of two shapes, or an InputError.
Shape broadcast_shapes(const Shape& left, const Shape& right);

/// The size of an axis at any batch: `fixed + per_sample * batch`.
struct Extent {
    std::int64_t fixed = 0;
    std::int64_t per_sample = 0;
    bool operator==(const Extent&) const = default;
};
using Extents = std::vector<Extent>;

constexpr Extent kBatchExtent{.per_sample = 1};
/// In a reshape, the axis whose size is inferred from the others.
constexpr Extent kInferredExtent{.fixed = -1};

/// The same shape at every batch.
Extents make_fixed_extents(const Shape& shape);
/// A batch axis, then the axes of one sample.
Extents make_batched_extents(const Shape& sample);
Shape evaluate_extents(const Extents& extents, std::int64_t batch);
bool scales_with_batch(const Extents& extents);

}  // namespace layersim
