"""The same calls in this version and in 0.1.0."""

import json
import subprocess
import sys
import tempfile

import numpy as np

from benchmarks.harness import case, speedup
from benchmarks.peers import first_release

#: Both versions have all that this imports.
SCRIPT = """
import json, subprocess, sys, tempfile
from benchmarks.harness import load, timed
from featurenet_dist import FeatureNet, load as load_model

reuters, mnist = load("reuters_train")[0], load("mnist")[0][:20_000]
paper = FeatureNet(recipe="paper", tau=0.5, k=50, p=0.75, q=1.5)
model, folder = FeatureNet(recipe="paper"), tempfile.mkdtemp(dir=sys.argv[1])
calls = {
    "The paper's recipe on Reuters": (lambda: paper.fit(reuters), 5),
    "The paper's recipe on 1000 images": (lambda: model.fit(mnist[:1000]), 9),
    "The paper's recipe on 20,000 images": (lambda: model.fit(mnist), 2),
    "Its `transform` of 1000": (lambda: model.transform(mnist[:1000] + 1.0), 3),
    "Its `save` and `load`": (lambda: (model.save(folder), load_model(folder)), 3),
    "The default recipe on 1000 images": (lambda: FeatureNet().fit(mnist[:1000]), 9),
    "The default recipe on 20,000 images": (lambda: FeatureNet().fit(mnist), 2),
}
print(json.dumps({name: timed(*call)[0] for name, call in calls.items()}))
"""


@case
def released():
    with tempfile.TemporaryDirectory() as folder:
        command, options = [sys.executable, "-W", "ignore", "-c", SCRIPT, folder], first_release(folder)
        runs = [[json.loads(subprocess.check_output(command, **each)) for each in ({}, options)] for _ in range(2)]
    for name in runs[0][0]:
        ours, theirs = np.min([[found[name] for found in run] for run in runs], axis=0)
        yield speedup(name, ours, "version 0.1.0", theirs, 0.9)
