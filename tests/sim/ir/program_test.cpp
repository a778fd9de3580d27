#include <doctest/doctest.h>

#include <numeric>
#include <random>

#include "sim/ir/program_editor.hpp"

namespace layersim {
namespace {

/// Each test instruction is identified by the size of the tensor that it writes.
void add_marker(Program& program, int marker) { program.add_zeros(marker, DataType::fp32); }

Program make_program(const std::vector<int>& markers) {
    Program program;
    for (const int marker : markers) add_marker(program, marker);
    return program;
}

std::vector<int> get_markers(const Program& program) {
    std::vector<int> markers;
    markers.reserve(program.instructions.size());
    for (const Instruction& instruction : program.instructions) {
        markers.push_back(static_cast<int>(program[program.writes(instruction)[0]].elements));
    }
    return markers;
}

TEST_CASE("a block region repeats its weights, and a loop region divides its tensors") {
    Program program;
    CHECK(program.add_block_region(1) == kRootRegion);
    const RegionId blocks = program.origin.region = program.add_block_region(12);
    CHECK(program.add_block_region(12) != blocks);
    CHECK(program.add_loop_region(1) == blocks);
    CHECK(program[program.add_persistent(100, DataType::fp32, MemoryKind::weights)].copies == 12);

    program.origin.region = program.add_loop_region(4);
    add_marker(program, 100);
    CHECK(program.instructions.back().launch.count == 48);
    CHECK(program.instructions.back().launch.region == program.origin.region);
    CHECK(program.get_region(program.origin).block_region == blocks);
    CHECK(get_last_elementwise(program).write_bytes == 100);

    program.clear();
    add_marker(program, 1);
    CHECK(program.instructions.back().launch.count == 1);
}

TEST_CASE("edits refer to the original ids until they are committed") {
    Program program = make_program({10, 20, 30});
    ProgramEditor editor(program);
    editor.insert(editor.end(), {}, [&] { add_marker(program, 31); });
    editor.insert(0, {.layer = 7}, [&] { add_marker(program, 1); });
    editor.replace(1, [&] {
        add_marker(program, 21);
        add_marker(program, 22);
    });
    editor.insert(0, {}, [&] { add_marker(program, 2); });
    editor.erase(2);
    editor.commit();
    CHECK(get_markers(program) == std::vector{1, 2, 10, 21, 22, 31});
    CHECK(program.instructions[0].origin.layer == 7);
    CHECK(program.origin.layer == 0);
}

TEST_CASE("a replacement stays in the repeat region of the instruction that it replaces") {
    Program program;
    program.origin.region = program.add_block_region(6);
    add_marker(program, 1);
    program.origin = {};
    ProgramEditor editor(program);
    editor.replace(0, [&] { add_marker(program, 2); });
    editor.commit();
    REQUIRE(get_markers(program) == std::vector{2});
    CHECK(program.instructions[0].launch.count == 6);
}

TEST_CASE("committing renumbers fusion roots and gradient positions") {
    Program program = make_program({10, 20, 30, 40});
    program.instructions[1].fused_into = 0;
    program.instructions[3].fused_into = 2;
    program.gradients.push_back({.ready_before = 3});
    ProgramEditor editor(program);
    for (const InstructionId position : {0, 0, 3}) editor.insert(position, {}, [&] { add_marker(program, 1); });
    editor.erase(2);
    editor.commit();
    REQUIRE(get_markers(program) == std::vector{1, 1, 10, 20, 1, 40});
    CHECK(program.instructions[3].fused_into == 2);
    CHECK(program.instructions[5].launches_kernel());
    CHECK(program.gradients[0].ready_before == 4);
}

TEST_CASE("random edits match the same edits of a vector") {
    std::mt19937 random(1);
    std::vector<int> expected(20);
    std::ranges::iota(expected, 1);
    Program program = make_program(expected);
    ProgramEditor editor(program);
    int next_marker = 100;
    for (int round = 0; round < 50; ++round) {
        // From the end, so that the vector's earlier indices stay valid too.
        for (InstructionId id = editor.end(); id-- > 0;) {
            if (random() % 8 == 0) {
                editor.erase(id);
                expected.erase(expected.begin() + id);
            }
            if (random() % 8 == 0) {
                editor.insert(id, {}, [&] { add_marker(program, next_marker); });
                expected.insert(expected.begin() + id, next_marker++);
            }
        }
        editor.commit();
        REQUIRE(get_markers(program) == expected);
    }
}

}  // namespace
}  // namespace layersim
