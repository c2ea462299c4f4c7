"""Runs the model that its argument names five times."""

import sys

import numpy
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
for i in range(5):
    print(session.run(None, {"x": numpy.full((4, 4), i / 8, numpy.float32)})[0].sum())
