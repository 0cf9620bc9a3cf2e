"""PyTorch's two ways in: `ingot.build` on a module, and the back end of `torch.compile`."""
