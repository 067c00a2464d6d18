import os

# PyTorch's threads spin while they wait for one another, which is very slow if other tests keep the
# cores busy. It reads this when it is imported.
os.environ.setdefault("OMP_NUM_THREADS", "1")
