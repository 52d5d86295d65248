"""The tokenizer in a model folder of format 1 that was fine-tuned from a published BERT."""

from collections.abc import Sequence

import pyarrow as pa
from tokenizers import Tokenizer

from seqcore.base.ragged import Ragged
from seqcore.text.columns import Words, text_array
from seqcore.tokenizers.splitters import WordSplitter


class BertSplitter(WordSplitter):
    def __init__(self, definition: str) -> None:
        super().__init__(",.!?;:()[]{}")
        self._definition = definition
        try:
            self._tokenizer = Tokenizer.from_str(definition)
        except Exception as error:  # The library raises plain Exception.
            raise ValueError(f"its tokenizer is damaged ({error})") from error
        ids = self._tokenizer.get_vocab()
        by_id = {index: token for token, index in ids.items()}
        self._pieces = text_array([by_id.get(index, "") for index in range(max(by_id) + 1)])

    def split(self, words: pa.Array) -> Words:
        encoded = (self._tokenizer.encode(x, add_special_tokens=False) for x in words.to_pylist())
        return Words(Ragged.from_lists([each.ids for each in encoded]), self._pieces)

    def learnt_rules(self) -> object:
        return self._definition

    def join(self, tokens: Sequence[str]) -> str:
        return super().join(tokens).replace(" ##", "").removeprefix("##")
