"""Train a softmax classifier on scikit-learn's handwritten digits. It learns nothing. Why?"""

import numpy as np
from sklearn.datasets import load_digits


class Classifier:
    def __init__(self, features: int, classes: int) -> None:
        self.weights = np.random.default_rng(0).normal(0, 0.01, (features, classes))

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        scores = x @ self.weights
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def step(self, x: np.ndarray, labels: np.ndarray) -> None:
        error = self.probabilities(x)
        error[np.arange(len(x)), labels] -= 1
        self.weights -= 0.5 * x.T @ error / len(x)


def standardise(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(axis=0)) / x.std(axis=0)


digits = load_digits()
pixels = standardise(np.asarray(digits.data))
model = Classifier(64, 10)
for _ in range(100):
    model.step(pixels, digits.target)
print(f"accuracy {np.mean(model.probabilities(pixels).argmax(axis=1) == digits.target):.2f}")
