"""The planner drops assignments that later ones undo. What read the array meanwhile must see no difference."""

import numpy as np

from tests.compare import compare


def test_one_expression_of_a_scratch_array_that_holds_two_views_in_turn(planned_device):
    def program(xp):
        x, scratch = xp.asarray(np.arange(36).reshape(6, 6)), xp.asarray(np.zeros((6, 6), int))
        scratch[:] = x
        result = 3 * -scratch
        scratch[:] = x.T
        result = result + -scratch
        scratch[:] = 0
        return result, scratch

    compare(program)
