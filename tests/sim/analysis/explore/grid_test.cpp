#include "sim/analysis/explore/grid.hpp"

#include <doctest/doctest.h>

#include "sim/support/error.hpp"

namespace layersim {
namespace {

using Values = std::vector<std::string>;

Values expand_values(const std::string& key, const std::string& text) {
    return SweepGrid({}, {{key, text}}).axes().at(0).values;
}

TEST_CASE("lists and ranges expand") {
    CHECK(expand_values("batch", "1..3,8,2") == Values{"1", "2", "3", "8"});
    CHECK(expand_values("seq_len", "8..30:8") == Values{"8", "16", "24"});
    CHECK(expand_values("batch", "1..1000:x10") == Values{"1", "10", "100", "1000"});
    CHECK(expand_values("gpu.l2_mib", "0.1x..0.3x:0.1") == Values{"0.1x", "0.2x", "0.3x"});
    CHECK(expand_values("dim", "h=1..2,5") == Values{"h=1", "h=2", "h=5"});
    CHECK(expand_values("net", "../a.onnx,b") == Values{"../a.onnx", "b"});
}

TEST_CASE("the batch changes fastest, and single values are applied to the base") {
    const SweepGrid grid({}, {{"batch", "1,2,4"}, {"net", "vgg11"}, {"gpu", "t4"}, {"gpu", "v100"}});
    CHECK(grid.size() == 6);
    CHECK(grid.format_label(4, 2) == "gpu=v100,batch=2");
    CHECK(grid.make_scenario(4) == Scenario{.net = "vgg11", .batch = 2, .gpu = "v100"});
}

TEST_CASE("invalid and oversized sweeps are usage errors") {
    for (const char* text : {"4..1", "1..4:0", "1..4:x1", "0..4", "1..4:0.5", "1..", "1,,2", "1..1e300", "1..200001"}) {
        CHECK_THROWS_AS_MESSAGE(expand_values("batch", text), UsageError, text);
    }
    CHECK_THROWS_AS(SweepGrid({}, {{"batch", "1..1000"}, {"seq-len", "1..1000"}}), UsageError);
    CHECK_THROWS_WITH(expand_values("gpu", "t4,v10"), doctest::Contains("did you mean"));
}

}  // namespace
}  // namespace layersim
