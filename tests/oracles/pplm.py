"""PPLM: a dense ΔH on the stock cache, moved by autograd."""

import torch

from tests.oracles.stock import fork, own_layers


def on_topic(spellings, tokens):
    """The tokens that continue the longest unfinished word, or else those that start one."""
    for size in range(len(tokens), 0, -1):
        tail = tokens[-size:]
        rest = {word[size] for word in spellings if len(word) > size and word[:size] == tail}
        if rest and tail not in spellings:
            return sorted(rest)
    return sorted({word[0] for word in spellings})


def mistake(text, probabilities, head, label):
    """The discriminator's loss on the text's mean state and mean vote, one soft token on."""
    model = text.stock.model
    soft = probabilities @ model.get_input_embeddings().weight
    ahead = model.base_model(inputs_embeds=soft[None, None], cache=fork(text.output.cache))
    states = torch.stack((*text.states, text.state, ahead.last_hidden_state[0, 0]))
    mean = torch.nn.functional.normalize(states).mean(0)
    logits = head.tensors["head.weight"] @ mean + head.tensors["head.bias"]
    votes = head.tensors["head.votes"][: len(probabilities)]
    read = [*text.prompt, *text.tokens]
    logits = logits + (votes[read].sum(0) + probabilities @ votes) / (len(read) + 1)
    return -(len(read) + 1) * logits.log_softmax(0)[head.labels.index(label)]


def steer(text, params, bags, head=None):
    """The next token's steered logits, and each layer's largest gradient norm so far."""
    if text.past is None:
        return text.logits, text.norms
    # [layers, keys or values, 1, heads, positions, size]
    clean = torch.stack([torch.stack((each.keys, each.values)) for each in own_layers(text.past)])

    def logits_with(delta):
        past = fork(text.past)
        for layer, moved in zip(own_layers(past), clean + delta, strict=True):
            layer.keys, layer.values = moved
        return text.read(past).logits[0, -1]

    mask = torch.zeros_like(clean)
    mask[..., -params.window :, :] = 1
    log_p = text.logits.log_softmax(0)
    delta, norms = torch.zeros_like(clean), torch.as_tensor(text.norms)
    step_size = params.step_size * (params.label_scale if head else 1)
    for _ in range(params.iterations):
        log_q = logits_with(delta.requires_grad_()).log_softmax(0)
        loss = -sum(log_q[on_topic(bag, text.tokens)].logsumexp(0) for bag in bags)
        if head:
            loss = loss + params.label_scale * mistake(text, log_q.exp(), head, params.label)
        loss = loss + params.kl_scale * (log_q.exp() * (log_q - log_p)).sum()
        gradient = mask * torch.autograd.grad(loss, delta)[0]
        norm = torch.linalg.vector_norm(gradient, dim=(1, 2, 3, 4, 5), keepdim=True)
        norms = torch.maximum(norms, norm + 1e-15)
        delta = delta.detach() - step_size * gradient / norms**params.gamma
    # The logits of q^g · p^(1-g).
    return params.fusion * logits_with(delta) + (1 - params.fusion) * text.logits, norms
