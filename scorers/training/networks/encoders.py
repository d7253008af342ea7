"""A pretrained Hugging Face encoder: under attention pooling, or as a sentence encoder."""

from torch import Tensor, nn
from torch.nn import functional

from scorers.training.networks.layers import (
    MASKED,
    CommunityHead,
    Network,
    evenly,
    padding_mask,
    places,
    pooled,
    zeros,
)
from scorers.training.pretrained import Pretrained

BERT_LAYOUTS = {"bert", "roberta", "xlm-roberta", "camembert"}


class EncoderLayer(nn.Module):
    """A BERT layer's weights, run in the plainest operations so that they export compactly."""

    def __init__(self, layer: nn.Module, heads: int) -> None:
        super().__init__()
        part = layer.get_submodule
        self.heads = heads
        self.query = part("attention.self.query")
        self.key = part("attention.self.key")
        self.value = part("attention.self.value")
        self.merge = part("attention.output.dense")
        self.merge_norm = part("attention.output.LayerNorm")
        self.widen = part("intermediate.dense")
        self.narrow = part("output.dense")
        self.narrow_norm = part("output.LayerNorm")
        self.dropout = nn.Dropout(0.1)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        query, key, value = (
            project(states).unflatten(2, (self.heads, -1))
            for project in (self.query, self.key, self.value)
        )
        affinity = query.transpose(1, 2) @ key.permute(0, 2, 3, 1) / query.shape[3] ** 0.5
        mixed = ((affinity + mask).softmax(3) @ value.transpose(1, 2)).transpose(1, 2).flatten(2)
        states = self.merge_norm(states + self.dropout(self.merge(mixed)))
        widened = functional.gelu(self.widen(states))
        result: Tensor = self.narrow_norm(states + self.dropout(self.narrow(widened)))
        return result


class BertLayers(nn.Module):
    def __init__(self, pretrained: Pretrained, window: int) -> None:
        super().__init__()
        encoder = pretrained.encoder
        embeddings, heads = encoder.embeddings, encoder.config.num_attention_heads
        # RoBERTa counts positions from just after its padding id.
        first = getattr(embeddings, "padding_idx", -1) + 1
        self.positions = nn.Parameter(
            embeddings.position_embeddings.weight.detach()[first : first + window]
            + embeddings.token_type_embeddings.weight.detach()[0]
        )
        self.norm = embeddings.LayerNorm
        self.layers = nn.ModuleList(EncoderLayer(layer, heads) for layer in encoder.encoder.layer)
        self.dropout = nn.Dropout(0.1)

    def forward(self, words: Tensor, tokens: Tensor) -> Tensor:
        positions = functional.embedding(places(tokens), self.positions)
        states: Tensor = self.dropout(self.norm(words + positions))
        mask = padding_mask(tokens)[:, None, None]
        for layer in self.layers:
            states = layer(states, mask)
        return states


class OtherLayers(nn.Module):
    """Any other encoder, through its own code."""

    def __init__(self, pretrained: Pretrained, _: int) -> None:
        super().__init__()
        self.encoder = pretrained.encoder

    def forward(self, words: Tensor, tokens: Tensor) -> Tensor:
        states: Tensor = self.encoder(inputs_embeds=words, attention_mask=(tokens != 0).long())[0]
        return states


def _layers(pretrained: Pretrained, window: int) -> nn.Module:
    known = pretrained.encoder.config.model_type in BERT_LAYOUTS
    return (BertLayers if known else OtherLayers)(pretrained, window)


class SentenceEncoder(Network):
    """The mean of a sentence's states, scaled so that its numbers have a mean square of 1."""

    def __init__(self, pretrained: Pretrained, window: int) -> None:
        super().__init__()
        self.words = nn.Embedding.from_pretrained(pretrained.vectors)
        self.encoder = _layers(pretrained, window)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        even = evenly(tokens)
        mean = pooled(even, self.encoder(self.words(tokens), tokens))
        return mean / (mean * mean).mean(1, keepdim=True).sqrt(), even


class EncoderNetwork(Network):
    """Word vectors stay frozen, so that words which training never met keep their places."""

    half_precision = True

    def __init__(self, pretrained: Pretrained, window: int, communities: int = 1) -> None:
        super().__init__()
        config = pretrained.encoder.config
        self.words = nn.Embedding.from_pretrained(pretrained.vectors)
        self.community = zeros(communities, pretrained.vectors.shape[1])
        self.encoder = _layers(pretrained, window)
        self.salience = nn.Linear(config.hidden_size, 1)
        self.head = CommunityHead(communities, config.hidden_size)
        self.dropout = nn.Dropout(0.1)

    def forward(self, tokens: Tensor, community: Tensor | None = None) -> tuple[Tensor, Tensor]:
        words = self.words(tokens)
        if community is not None:
            words = words + self.community(community).unsqueeze(1)
        states = self.dropout(self.encoder(words, tokens))
        attention = (self.salience(states).squeeze(2).float() + padding_mask(tokens)).softmax(1)
        summary = pooled(attention, states)
        logit = self.head.shared(summary) if community is None else self.head(summary, community)
        return logit.float(), attention


class WindowNetwork(Network):
    """Reads several sentences together, and pools each one under its own attention.

    Every token gets its sentence's two logits: that it is a spoiler, and that it is an outcome.
    """

    half_precision = True

    def __init__(self, pretrained: Pretrained, window: int) -> None:
        super().__init__()
        width = pretrained.encoder.config.hidden_size
        self.words = nn.Embedding.from_pretrained(pretrained.vectors, freeze=False)
        self.encoder = _layers(pretrained, window)
        self.salience, self.head = nn.Linear(width, 1), nn.Linear(width, 2)
        self.dropout = nn.Dropout(0.1)

    def forward(self, tokens: Tensor, sentences: Tensor) -> tuple[Tensor, Tensor]:
        states = self.dropout(self.encoder(self.words(tokens), tokens))
        apart = (sentences.unsqueeze(2) - sentences.unsqueeze(1)).abs().sign().float() * MASKED
        weights = (self.salience(states).float().transpose(1, 2) + apart).softmax(2)
        real, own = tokens.sign().float(), places(tokens).unsqueeze(2)
        logits = (weights @ self.head(states).float()).float() * real.unsqueeze(2)
        return logits, weights.gather(2, own).squeeze(2) * real
