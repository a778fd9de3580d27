"""Prints the seconds that one more scenario takes in a peer. It runs in the peers' own environment."""

import itertools
import sys
import timeit


def make_onnx_tool_scenario(path):
    import numpy as np
    import onnx_tool

    graph = onnx_tool.Model(path).graph
    graph.graph_reorder_nodes()

    def run_scenario(batch):
        graph.shape_infer({graph.input[0]: np.zeros((batch, 3, 224, 224), np.float32)})
        graph.profile()

    return run_scenario


def make_llm_analysis_scenario(name):
    from llm_analysis import analysis, config, logger

    logger.logger.setLevel("ERROR")
    model = analysis.LLMAnalysis(
        config.get_model_config_by_name(name),
        config.get_gpu_config_by_name("a100-sxm-80gb"),
        config.get_dtype_config_by_name("w16a16e16"),
    )
    return lambda batch: model.inference(batch_size_per_gpu=batch, seq_len=512, num_tokens_to_generate=128)


if __name__ == "__main__":
    scenario = {"onnx-tool": make_onnx_tool_scenario, "llm-analysis": make_llm_analysis_scenario}[sys.argv[1]](
        sys.argv[2]
    )
    batches = itertools.cycle(range(1, 9))
    print(min(timeit.repeat(lambda: scenario(next(batches)), number=16, repeat=5)) / 16)
