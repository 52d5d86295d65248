"""The ids that every vocabulary starts with."""

PAD, BOS, EOS, UNK = range(4)
SPECIAL_TOKENS = ("<pad>", "<bos>", "<eos>", "<unk>")
# The id of a masked token in a masked language model's input. No vocabulary contains it.
BLANK = -1
