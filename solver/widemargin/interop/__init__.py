"""Models from and to other SVM tools."""
