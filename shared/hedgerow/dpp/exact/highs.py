"""HiGHS, which suggests solutions in floating point. Nothing that it says is taken on trust."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import highspy
import numpy as np

from hedgerow.dpp.limits import Deadline

Model: TypeAlias = highspy.Highs
Status: TypeAlias = highspy.HighsModelStatus
TOLERANCE = 1e-9
_OPTIONS: dict[str, float | str] = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    # Lets HiGHS choose the primal method, which suits a change of costs.
    "simplex_strategy": 0,
    "threads": 1,
    "mip_rel_gap": 0,
    "primal_feasibility_tolerance": TOLERANCE,
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
}

Bounds = tuple[np.ndarray, np.ndarray]
Entries = tuple[Any, Any, Any]


def model(columns: Bounds, rows: Bounds, entries: Entries) -> Model:
    """A program with no costs yet. `entries` are the rows, columns and values of its matrix."""
    highs = highspy.Highs()
    for name, value in _OPTIONS.items():
        highs.setOptionValue(name, value)
    highs.addVars(len(columns[0]), *columns)
    order = np.argsort(entries[0], kind="stable")
    row, column, values = (part[order] for part in entries)
    starts = np.searchsorted(row, np.arange(len(rows[0])))
    highs.addRows(
        len(starts), *rows, len(row), starts.astype(np.int32), column.astype(np.int32), values
    )
    return highs


def add_columns(highs: Model, costs: np.ndarray, entries: Entries) -> None:
    """Adds unknowns that cannot be negative. The entries' columns count from the first of them."""
    count, order = len(costs), np.argsort(entries[1], kind="stable")
    row, column, values = (part[order[entries[2][order] != 0]] for part in entries)
    starts = np.searchsorted(column, np.arange(count)).astype(np.int32)
    bounds = np.zeros(count), np.full(count, np.inf)
    highs.addCols(count, costs, *bounds, len(row), starts, row.astype(np.int32), values)


def joined(entries: Iterable[Entries]) -> Entries:
    """Blocks of entries as one. A number in a block stands for all its entries."""
    blocks = (map(np.ravel, np.broadcast_arrays(*block)) for block in entries)
    row, column, value = map(np.concatenate, zip(*blocks, strict=True))
    return row, column, value.astype(float)


def run(highs: Model, costs: np.ndarray, deadline: Deadline) -> Status:
    """Minimises from the last basis, and from none if that gets nowhere."""
    highs.changeColsCost(len(costs), np.arange(len(costs), dtype=np.int32), costs)
    for _ in range(2):
        # HiGHS counts its time limit over all the runs of one model.
        highs.setOptionValue("time_limit", highs.getRunTime() + deadline.left())
        highs.run()
        status = highs.getModelStatus()
        if status in (Status.kOptimal, Status.kInfeasible, Status.kUnbounded):
            break
        highs.clearSolver()
    return status
