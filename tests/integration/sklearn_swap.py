"""A pytest plug-in that puts our five classes in the place of scikit-learn's before its own tests are imported."""

import sklearn.svm

import widemargin

for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"):
    setattr(sklearn.svm, name, getattr(widemargin, name))
