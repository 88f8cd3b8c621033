"""The usual way to compute the handcrafted blocks: the baseline for speed, and the reference for values."""

import cv2
import numpy as np
import pywt
from skimage.feature import graycomatrix, graycoprops, local_binary_pattern

from fusionpipe.extractors.fch import memberships


def glcm(image):
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    matrix = graycomatrix(grey, [1], np.arange(4) * np.pi / 4, symmetric=True, normed=True)
    names = "contrast", "dissimilarity", "homogeneity", "energy", "correlation", "ASM"
    return np.concatenate([graycoprops(matrix, name)[0] for name in names])


def lbp(image):
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    kinds = (14, "nri_uniform", 185), (16, "uniform", 18)
    codes = [(local_binary_pattern(grey, points, 2, method).astype(int), bins) for points, method, bins in kinds]
    return np.concatenate([np.bincount(code.ravel(), minlength=bins) for code, bins in codes]) / grey.size


def dwt(image):
    approximation, details = pywt.dwt2(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(float), "haar")
    return np.array([[band.mean(), band.std(), band.var()] for band in (approximation, *details)]).ravel()


def fch(image):
    bins = (image // 16).astype(int) @ [256, 16, 1]
    return np.bincount(bins.ravel(), minlength=4096) @ memberships() / bins.size
