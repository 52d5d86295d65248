"""word2vec (Mikolov et al. 2013): skip-gram and CBOW, with negative sampling.

Text comes in short blocks whose words share their negative samples. Scoring all pairs of a block is
then one matrix product, and a word's vector is fetched once per block rather than once per pair.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.embedding import TokenEmbedding
from seqcore.models.interfaces import Network


@dataclass(frozen=True)
class ContextBlocks:
    ids: Tensor  # (blocks, context + centres + context)
    is_pair: Tensor  # (blocks, centres, context + centres + context)
    noise: Tensor  # (blocks, noise words): the ids of the negative samples.


class Word2Vec(Network):
    def __init__(self, config: ModelConfig, sizes: VocabularySizes) -> None:
        super().__init__(config)
        self.tokens = TokenEmbedding(config, sizes.source)
        self.output_table = nn.Parameter(torch.zeros(sizes.source, self.tokens.width))

    @property
    def vectors(self) -> Tensor:
        assert self.tokens.table is not None
        return self.tokens.table

    def forward(self, blocks: ContextBlocks, negatives: int) -> Tensor:
        """Return the summed loss, weighted as if each example had `negatives` noise words."""
        context, noise_words = self.config.context, blocks.noise.shape[1]
        centres, is_pair = blocks.ids[:, context:-context], blocks.is_pair.to(self.vectors.dtype)
        pairs = is_pair.sum(2)
        is_skip_gram = self.config.objective == "skipgram"
        inputs, targets = (centres, blocks.ids) if is_skip_gram else (blocks.ids, centres)
        x = F.embedding(inputs, self.vectors)
        outputs = F.embedding(torch.cat([targets, blocks.noise], dim=1), self.output_table)
        real, noise = outputs.split([targets.shape[1], noise_words], dim=1)
        if is_skip_gram:
            examples, losses = pairs, F.softplus(-(x @ real.mT)) * is_pair
        else:
            x, examples = is_pair @ x / pairs.clamp(min=1)[..., None], pairs.clamp(max=1)
            losses = F.softplus(-(x * real).sum(2)) * examples
        noise_losses = F.softplus(x @ noise.mT).sum(2) * examples
        return losses.sum() + noise_losses.sum() * (negatives / noise_words)
