"""A quick batch of random models. docs/testing.md says how to try more."""

from dataclasses import replace

import pytest

from differential.cases import generate, shrink
from differential.judge import judge

BATCH = 20


@pytest.mark.parametrize("first", range(0, 6 * BATCH, BATCH))
def test_random_models(first):
    verdicts = {seed: judge(generate(seed)) for seed in range(first, first + BATCH)}
    assert {seed: verdict for seed, verdict in verdicts.items() if verdict.stage} == {}


def has(case, kind):
    return any(node.op_type == kind for node in case.model.graph.node)


def test_a_wrong_result_is_traced_to_its_pass():
    case = next(case for case in map(generate, range(999)) if has(case, "LSTM"))
    assert judge(replace(case, flags=["--clamp-state", "0.01"])).stage == "guard"


def test_shrinking_leaves_what_matters():
    case = next(case for case in map(generate, range(999)) if has(case, "Softmax") and len(case.model.graph.node) > 15)
    smallest = shrink(case, lambda smaller: has(smaller, "Softmax"))
    assert (len(smallest.model.graph.node), len(smallest.feeds)) == (1, 1)
