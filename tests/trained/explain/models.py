"""Models of one uniform head, built so that the length at which they fail is known."""

import torch

import tallyformer

MORE = tallyformer.parse('alphabet "<b>" "&"\n#["<b>"] > #["&"]')
SOME = tallyformer.parse('alphabet "<b>" "&"\n#["<b>"] > 0')


def averaging(first, second, start, level=0.0):
    """It accepts if the mean of these values of the symbols and the start is above the level."""
    layer = torch.nn.TransformerEncoderLayer(4, 1, 4, batch_first=True, norm_first=True)
    embedding, classifier = torch.nn.Embedding(3, 4), torch.nn.Linear(4, 2)
    with torch.no_grad():
        for weight in [*layer.self_attn.parameters(), *layer.linear2.parameters()]:
            weight.zero_()
        embedding.weight[:] = 100 * torch.eye(4)[:3]
        normed = layer.norm1(embedding.weight)
        values = torch.tensor([first, second, start], dtype=torch.float64)
        layer.self_attn.in_proj_weight[8] = torch.linalg.pinv(normed.double()) @ values
        layer.self_attn.out_proj.weight[3, 0] = 1
        classifier.weight[:] = torch.tensor([[0, 0, 0, 0], [0, 0, 0, 1]])
        classifier.bias[:] = torch.tensor([level, 0])
    encoder = torch.nn.TransformerEncoder(layer, 1, enable_nested_tensor=False).eval()
    parts = {"embedding": embedding, "classifier": classifier, "alphabet": ["<b>", "&"], "bos": 2}
    return tallyformer.from_torch(encoder, causal=True, **parts)


def drifting(length):
    """Against MORE, it first accepts a tie at this even length, as the weights do not cancel."""
    return averaging(1, -1 + 1 / (length - 1), -0.5)


def diluted(length):
    """Against SOME, it first misses a single `<b>` at this length."""
    return averaging(1, 0, 0, level=1 / (length + 0.5))
