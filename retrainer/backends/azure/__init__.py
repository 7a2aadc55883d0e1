"""An Azure Machine Learning workspace, through its SDK."""
