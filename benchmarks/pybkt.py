"""pyBKT's side of `mastery_accuracy`. It runs in an environment of its own:

    python -m venv bkt
    bkt/bin/pip install "scikit-learn<1.6" "numpy<2" "pandas<2.3" requests wheel
    bkt/bin/pip install --no-build-isolation --no-binary pyBKT pyBKT==1.4.3

Building from source gives its C++ fit, which is far quicker than the wheel's Python. It prints the
processor seconds of its fit and prediction, and then its chance for each row that is `asked`.
"""

import os
import sys

import pandas as pd
from pyBKT.models import Model

rows = pd.read_csv(sys.argv[1])
# pyBKT reads the names of skills as patterns, and needs whole marks.
answers = pd.DataFrame(
    {
        "order_id": rows.index,
        "user_id": pd.factorize(rows["student"])[0],
        "skill_name": [f"tag {number} end" for number in pd.factorize(rows["tag"])[0]],
        "correct": (rows["correct"] >= 0.5).astype(int),
    }
)
start = sum(os.times()[:4])
model = Model(seed=0, num_fits=1, parallel=False)
model.fit(data=answers[~rows["asked"]].copy(), forgets=True)
# Each asked row is its student's last on its tag, so its own mark cannot reach its forecast.
chances = model.predict(data=answers.copy())["correct_predictions"].sort_index()
print(sum(os.times()[:4]) - start, *chances[rows["asked"]].fillna(0.5))
