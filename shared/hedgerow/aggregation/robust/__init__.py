"""The default rule for a user's own experts. It needs no bounds, and survives wild values.

Each step has four parts:

1. **Taming.** Advice that is very far from the median is drawn back to it.
2. **Blending.** A slow blend competes with the best fixed mixture, and a quick one follows whoever
   has lost least of late. A series or a horizon departs from their weights on its own evidence.
3. **Correcting.** A `regression` makes the blend into a proposal, for each quantile.
4. **Guarding.** The proposal is the forecast, unless some expert is ahead by more than its
   allowance. The forecast is then the mean of those that are ahead, weighted by how far.

Only the guard bears on the bound. With r each step's regret against an expert, after taming,

    Σ r <= 3 √squares + √overshoot.

The expert's `squares` are at least its Σ r². The `overshoot` is Σ r² of all while they were ahead.
The proof is in docs/guarantees.md. Errors are learned in units of their series' usual error, so
series of any scales share one set of weights.
"""
