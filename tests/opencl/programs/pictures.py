"""OpenCV on UMat. Saves the last kernel's result as OpenCV itself reads it back."""

import hashlib

import cv2
import numpy as np

assert cv2.ocl.useOpenCL()
picture = cv2.UMat((np.arange(96 * 128 * 3) * 7 % 251).astype(np.uint8).reshape(96, 128, 3))
grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
edges = cv2.Sobel(cv2.GaussianBlur(grey, (5, 5), 1.5), cv2.CV_32F, 1, 0)
result = cv2.multiply(edges, edges).get()
result.tofile("expected")
print(hashlib.md5(result.tobytes()).hexdigest())
