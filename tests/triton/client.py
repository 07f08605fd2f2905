"""Run by the Python that has tritonclient: PROTOCOL ADDRESS MODEL NAMES_AS_JSON. Prints the texts or the error."""

import importlib
import json
import sys

import numpy as np
from tritonclient.utils import InferenceServerException

protocol, address, model, names = sys.argv[1:]
api = importlib.import_module(f"tritonclient.{protocol}")
data = np.array([name.encode() for name in json.loads(names)], dtype=object)
tensor = api.InferInput("INPUT_TEXT", list(data.shape), "BYTES")
tensor.set_data_from_numpy(data)
client = api.InferenceServerClient(address, **({"network_timeout": 600} if protocol == "http" else {}))
try:
    print(json.dumps([text.decode() for text in client.infer(model, [tensor]).as_numpy("OUTPUT_TEXT")]))
except InferenceServerException as error:
    print(json.dumps(str(error)))
