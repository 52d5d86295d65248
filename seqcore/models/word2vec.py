"""word2vec (Mikolov et al. 2013): skip-gram and CBOW, with negative sampling."""

import torch
from torch import Tensor, nn

from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.embedding import TokenEmbedding
from seqcore.models.interfaces import Network
from seqcore.models.kernels.negative_sampling import ContextBlocks, negative_sampling_loss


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
        is_skip_gram = self.config.objective == "skipgram"
        weight = negatives / blocks.noise.shape[1]
        return negative_sampling_loss(self.vectors, self.output_table, blocks, is_skip_gram, weight)
