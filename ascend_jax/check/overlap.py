"""Instructions that race with themselves, because their destination overlaps a source."""

from collections.abc import Iterator

import numpy as np

from ascend_jax.arch import Buffer
from ascend_jax.check.analysis import Analysis
from ascend_jax.check.table import spans
from ascend_jax.check.wording import finding, once_each
from ascend_jax.errors import Finding
from ascend_jax.isa.vector.overlap import illegal_overlap


def overlaps(analysis: Analysis) -> Iterator[Finding]:
    table = analysis.table
    numbers = np.flatnonzero(table.column(lambda op: op.facts.get("overlap", "any") != "any"))
    if not len(numbers):
        return
    # The verdict depends only on the op and on its operands' distances, so each such case is judged once.
    first, counts = table.first_place[numbers], np.diff(table.first_place)[numbers]
    row, place = spans(first, counts)
    cases = np.zeros((len(numbers), counts.max()), np.int32)
    distance = table.address[place] - table.address[first[row]]
    cases[row, place - first[row]] = np.where(table.space[place] == Buffer.UB, distance, 0)
    cases[:, 0] = table.op[numbers]
    _, examples, case = np.unique(cases.view(f"V{cases.strides[0]}").ravel(), return_index=True, return_inverse=True)
    problems = [illegal_overlap(*table.instructions[number][:2]) for number in numbers[examples].tolist()]
    faulty = np.flatnonzero(np.array(list(map(bool, problems)))[case]).tolist()
    for at, count in once_each(faulty, lambda at: analysis.location(numbers[at])):
        message = f"on {analysis.core(numbers[at])}, {problems[case[at]]}. Mend: write to a separate tensor"
        yield finding(analysis, "race", message, [numbers[at]], count)
