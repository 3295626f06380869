"""An ordinary scikit-learn search on the xla device, the report of what ran where, and a gradient through the model."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import arrayx as ax


def search(images, labels):
    """Nothing in here knows of arrayx. scikit-learn computes the forest and the SVC in Cython."""
    x_train, x_test, y_train, y_test = train_test_split(images, labels, random_state=0)
    model = Pipeline([("scale", StandardScaler()), ("reduce", PCA(30)), ("classify", SVC())])
    candidates = {
        "classify": [SVC(), RandomForestClassifier(30, random_state=0), LinearDiscriminantAnalysis()]
    }
    found = GridSearchCV(model, candidates, cv=3).fit(x_train, y_train)
    print(f"  best: {found.best_params_['classify']}, accuracy {found.score(x_test, y_test):.4f}")
    return model.set_params(classify=LinearDiscriminantAnalysis()).fit(x_train, y_train)


images, labels = load_digits(return_X_y=True)
print("On NumPy:")
search(images, labels)

print("On arrayx:")
ax.enable_dispatch()
x, y = ax.asarray(images, device="xla"), ax.asarray(labels, device="xla")
model = search(x, y)
print(f"\n{ax.dispatch_report()}\n")

print("How the log-probability of the first image's digit depends on each pixel:")
gradient = ax.grad(lambda image: model.predict_log_proba(image[None])[0, labels[0]])(x[0])
step = 1e-5 * np.eye(64)
estimate = (model.predict_log_proba(images[0] + step) - model.predict_log_proba(images[0] - step))[
    :, labels[0]
] / 2e-5
print(f"  pixel {ax.argmax(abs(gradient)).item()} matters most; the gradient is on {gradient.device}")
print(f"  largest difference from finite differences: {np.abs(gradient.numpy() - estimate).max():.1e}")
