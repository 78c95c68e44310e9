"""PyTorch. `library` says how its parts fit together.

    layer = nn.Linear(4, 8)      # torch's own source for the layer is interpreted
    layer(torch.zeros(n, 4))     # down to `F.linear`, whose entry in the table gives "n 8"

torch itself is never imported.
"""
