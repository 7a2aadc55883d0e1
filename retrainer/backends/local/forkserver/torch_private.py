"""Every use of a private part of PyTorch. Check these when PyTorch is upgraded."""

# The first optimiser imports this, which takes as long again as PyTorch. The public way to load it before
# a fork is to build an optimiser, and a process that forks must run none of PyTorch's numeric code.
OPTIMIZER_MODULE = "torch._dynamo"
