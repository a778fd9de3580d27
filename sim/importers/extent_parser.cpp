#include "sim/importers/extent_parser.hpp"

#include "sim/support/error.hpp"
#include "sim/support/text.hpp"

namespace layersim {

Extent parse_extent(std::string_view text, const std::function<Extent(std::string_view)>& resolve_symbol) {
    Extent extent;
    for (const std::string_view term : split_string(text, "+")) {
        std::int64_t product = 1;
        int batch_factors = 0;
        bool overflows = false;
        for (const std::string_view name : split_string(term, "*")) {
            const std::optional<std::int64_t> number = parse_number<std::int64_t>(name);
            const Extent factor = number ? Extent{.fixed = *number} : resolve_symbol(name);
            if (factor.per_sample != 0) ++batch_factors;
            overflows |= __builtin_mul_overflow(product, factor.fixed + factor.per_sample, &product);
        }
        std::int64_t& sum = batch_factors == 0 ? extent.fixed : extent.per_sample;
        if (batch_factors > 1) throw InputError("size '{}' multiplies the batch by itself", make_excerpt(text));
        if (overflows || __builtin_add_overflow(sum, product, &sum)) {
            throw InputError("size '{}' is too large", make_excerpt(text));
        }
    }
    return extent;
}

}  // namespace layersim
