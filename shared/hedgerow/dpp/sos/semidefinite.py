"""The semidefinite programs, through cvxpy and Clarabel. Their results are only suggestions."""

import warnings

import cvxpy as cp
import numpy as np
import scipy.sparse

from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.rational import nearest
from hedgerow.dpp.sos.system import BOUND, System

_SETTINGS = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10, "max_threads": 1}


class Relaxation:
    """A system in floating point. `ceiling` caps the bound, for a search that has no other cap."""

    def __init__(self, system: System, ceiling: float | None, deadline: Deadline) -> None:
        self.cones, self.deadline = system.cones, deadline
        self.unknowns = cp.Variable(system.count)
        matrix = scipy.sparse.dok_array((len(system.rows), system.count))
        for index, row in enumerate(system.rows):
            for unknown, value in row.items():
                matrix[index, unknown] = nearest(value)
        targets = np.array([nearest(target) for target in system.targets])
        self.equations = [matrix.tocsr() @ self.unknowns == targets] if system.rows else []
        if ceiling is not None:
            self.equations.append(self.unknowns[BOUND] <= ceiling)

    def best(self) -> np.ndarray | None:
        """A solution with the greatest bound, which lies on the edge of the cone."""
        return self._solve(self.unknowns[BOUND], self._semidefinite(0.0))

    def innermost(self, best: np.ndarray | None) -> np.ndarray | None:
        """A solution whose least eigenvalue is greatest, among those not far from the best."""
        margin = cp.Variable()
        diagonal = np.array([u for cone in self.cones for u in cone.diagonal()], dtype=int)
        trace, least = (
            (100.0, -100.0) if best is None else (np.abs(best[diagonal]).sum(), best[BOUND])
        )
        near = [margin <= 1, self.unknowns[BOUND] >= least - max(0.5, abs(least) / 2)]
        if len(diagonal):
            near.append(cp.sum(self.unknowns[diagonal]) / (4 * trace + 10 * len(diagonal)) <= 1)
        return self._solve(margin, self._semidefinite(margin) + near)

    def _semidefinite(self, margin: cp.Variable | float) -> list[cp.Constraint]:
        """Sides 1 and 2 go in one constraint each, since cvxpy is slow with many small ones."""
        z = self.unknowns
        constraints: list[cp.Constraint] = [
            z[cone] >> margin * np.eye(len(cone)) for cone in self.cones if len(cone) > 2
        ]
        if singles := [cone[0, 0] for cone in self.cones if len(cone) == 1]:
            constraints.append(z[np.array(singles)] >= margin)
        if doubles := [cone.ravel() for cone in self.cones if len(cone) == 2]:
            a, b, _, c = (z[places] for places in np.array(doubles).T)
            constraints.append(cp.SOC(a + c - 2 * margin, cp.vstack([a - c, 2 * b]), axis=0))
        return constraints

    def _solve(
        self, objective: cp.Expression, constraints: list[cp.Constraint]
    ) -> np.ndarray | None:
        problem = cp.Problem(cp.Maximize(objective), self.equations + constraints)
        with warnings.catch_warnings():
            # An inaccurate solution is as welcome as any, since each is checked.
            warnings.simplefilter("ignore")
            try:
                problem.solve(
                    cp.CLARABEL, time_limit=self.deadline.left(), accept_unknown=True, **_SETTINGS
                )
            except (cp.SolverError, ValueError):
                return None
            except BaseException as error:
                # A panic in Clarabel's Rust code has a class that cannot be imported.
                if type(error).__name__ != "PanicException":
                    raise
                return None
        values = self.unknowns.value
        return np.array(values) if values is not None and np.abs(values).max() < 1e15 else None
