"""The CUDA backend, whose faults wait in slots on the device until somebody asks."""
