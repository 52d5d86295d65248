"""word2vec (Mikolov et al. 2013): skip-gram and CBOW, with negative sampling.

Text comes in short blocks whose words share their noise words. Scoring all pairs of a block is
then one matrix product, and no vector is fetched once for each pair.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.interfaces import Network
from seqcore.models.tokens import Tokens


@dataclass(frozen=True)
class Blocks:
    around: Tensor  # (blocks, context + centres + context): ids.
    is_pair: Tensor  # (blocks, centres, context + centres + context)
    noise: Tensor  # (blocks, noise words): ids.


class Word2Vec(Network):
    def __init__(self, config: ModelConfig, sizes: VocabularySizes) -> None:
        super().__init__(config)
        self.tokens = Tokens(config, sizes.source)
        self.output_table = nn.Parameter(torch.zeros(sizes.source, self.tokens.width))

    @property
    def vectors(self) -> Tensor:
        assert self.tokens.table is not None
        return self.tokens.table

    def forward(self, blocks: Blocks, negatives: int) -> Tensor:
        """Return the summed loss, in which the noise counts as `negatives` words an example."""
        reach, noises = self.config.context, blocks.noise.shape[1]
        centres, is_pair = blocks.around[:, reach:-reach], blocks.is_pair.to(self.vectors.dtype)
        pairs = is_pair.sum(2)
        is_skip_gram = self.config.objective == "skipgram"
        given, wanted = (centres, blocks.around) if is_skip_gram else (blocks.around, centres)
        x = F.embedding(given, self.vectors)
        outputs = F.embedding(torch.cat([wanted, blocks.noise], dim=1), self.output_table)
        real, noise = outputs.split([wanted.shape[1], noises], dim=1)
        if is_skip_gram:
            examples, losses = pairs, F.softplus(-(x @ real.mT)) * is_pair
        else:
            x, examples = is_pair @ x / pairs.clamp(min=1)[..., None], pairs.clamp(max=1)
            losses = F.softplus(-(x * real).sum(2)) * examples
        from_noise = F.softplus(x @ noise.mT).sum(2) * examples
        return losses.sum() + from_noise.sum() * (negatives / noises)
