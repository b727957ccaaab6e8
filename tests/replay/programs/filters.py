"""A few OpenCV operations on OpenCL."""

import cv2
import numpy as np

assert cv2.ocl.haveOpenCL()
picture = cv2.UMat(np.random.default_rng(1).integers(0, 256, (48, 64, 3), np.uint8))
gray = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
print(cv2.Sobel(cv2.GaussianBlur(gray, (5, 5), 1.2), cv2.CV_32F, 1, 0).get().sum())
