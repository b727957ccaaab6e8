"""How the programs that compute arrays tell a test what the framework itself holds."""

import hashlib
import json

import numpy as np

SHAPE = (1000, 37)
random = np.random.default_rng(0)


def describe(name, element, address, content):
    digest = hashlib.sha256(content).hexdigest()
    print(json.dumps({"name": name, "type": element, "address": address, "bytes": len(content), "sha256": digest}))
